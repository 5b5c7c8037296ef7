-- Each run's latest note.
CREATE VIEW _run_notes AS
SELECT run, arg_max_null(note, recorded_at) AS note FROM _notes GROUP BY run;

-- The losses that no restored file has made good.
CREATE VIEW _standing_losses AS
FROM (
    SELECT run, segment, arg_max_null(loss, recorded_at) AS loss FROM _losses GROUP BY run, segment
) WHERE loss IS NOT NULL;

-- What each damaged run has lost.
CREATE VIEW _run_losses AS
SELECT run, string_agg(loss, '; ' ORDER BY segment) AS lost FROM _standing_losses GROUP BY run;
