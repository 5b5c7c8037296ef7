-- One row each time that `runner calibrate` applies a rule to an arm's threshold key.
CREATE TABLE _thresholds (
    run VARCHAR,
    study VARCHAR,
    arm VARCHAR,
    model VARCHAR,
    label_set VARCHAR,
    threshold_key VARCHAR,
    measure VARCHAR,
    threshold DOUBLE,
    rule VARCHAR,
    chosen_on VARCHAR,
    scored_on VARCHAR,
    same_cases BOOLEAN,
    reason VARCHAR,
    settings JSON,
    recorded_at TIMESTAMP
);
