-- One row per position of a run that `runner grade` has solved.
CREATE TABLE _solutions (
    run VARCHAR,
    board VARCHAR,
    colour VARCHAR,
    scores MAP(VARCHAR, INTEGER) -- of every legal move, best first
);
