-- A centre can equal the code of a row that the caller may not read, so only the owner's functions read centres.
CREATE TABLE ix.centres_x (cell smallint PRIMARY KEY, centre varbit NOT NULL);
ALTER TABLE ix.centres_x ALTER centre SET STORAGE PLAIN, ENABLE ROW LEVEL SECURITY;
