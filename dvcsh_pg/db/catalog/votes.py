"""The constants of `predict` and `novelty`, which their SQL and their calibration share."""

# How many hits are searched for labels, by how few rows have one. Past DEEPEST, only labelled rows are searched.
DEPTHS = (30, 100, 300)
DEEPEST = 300
MOST = 12
# The first depth is chosen to find about this many.
USUAL = 2.5
# With fewer voters the search goes deeper.
FEWEST = 2
# A vote falls by a factor of e for each this share of the code's length that its row is farther than the nearest voter.
WIDTH = 0.08
# A vote is close if a voter with another label is at most this share of the code's length farther than the nearest.
CLOSE = 0.02
# A close vote is taken again among this many hits, from the cells of a search for this many results.
SECOND_LOOK = (60, 100)
# A true distance of twice the least then counts as this share of the code's length.
TRUE_WEIGHT = 0.25
# With d the nearest voter's distance for each bit, the remoteness is 2 - 2 * sqrt(USUAL_DISTANCE / (d + NEAR)).
NEAR, USUAL_DISTANCE = 0.02, 0.17
# A label gets at most this share of the probability that the likelier ones leave.
MOST_OF_REST = 0.8
# The log of a label's odds is a sum of 1, log(share), share - 1 and share * remoteness, with these weights until a
# build has fitted its own. They are the mean for text and images, with few labels and with many.
USUAL_WEIGHTS = (0.8, 0.3, 2.15, -1.5)
# The hits whose true distances `novelty` takes where a search does not rerank, and the results whose cells it reads.
NOVELTY_LOOK = (15, 30)
