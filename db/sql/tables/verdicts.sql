-- One row each time that `runner verdict` answers. runner/api/verdicts.py builds it.
CREATE TABLE _policy_verdicts (
    run VARCHAR,
    study VARCHAR,
    question VARCHAR,
    label_set VARCHAR,
    cohort VARCHAR,
    verdict VARCHAR,
    policy VARCHAR,
    replaces VARCHAR,
    margin DOUBLE,
    max_error DOUBLE,
    difference DOUBLE,
    ci_low DOUBLE,
    ci_high DOUBLE,
    unseen_error DOUBLE,
    saving_usd DOUBLE,
    volume BIGINT,
    cases BIGINT,
    chosen_on VARCHAR,
    tested_on VARCHAR,
    tested_split VARCHAR, -- the split that its cases are of, or are half of
    assumed BOOLEAN,
    simulated BOOLEAN,
    look INTEGER,
    options JSON,
    recorded_at TIMESTAMP
);
