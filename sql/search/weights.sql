    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total {{ bit_count }} := -ix.score(code, code, flipped_1, flipped_2, flipped_4);
