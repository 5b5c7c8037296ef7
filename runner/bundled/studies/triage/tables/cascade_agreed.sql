-- The cascade again, on the items to which both judges gave one tier.
WITH agreed AS (
    SELECT case_id, min(label) AS agreed_label FROM labels
    WHERE run = $run AND study = $study AND question = 'tier' AND judge
    GROUP BY case_id HAVING count(*) > 1 AND min(label) = max(label)
), answers AS (
    SELECT arm, case_id, repeat, coalesce(answer = agreed_label, false) AS is_right,
        coalesce(answer IS NOT NULL AND confidence >= 0.8, false) AS is_sure
    FROM decisions JOIN agreed USING (case_id)
    WHERE run = $run AND study = $study AND question = 'tier' AND label_set = 'gold'
), pairs(first_arm, last_arm) AS (
    VALUES ('jev', 'haiku-rubric'), ('jev-packet', 'haiku-rubric-packet')
)
SELECT first_arm, count(*) FILTER (NOT a.is_sure) AS handed_on,
    count(*) FILTER (a.is_right) || '/' || count(*) AS jev_alone,
    count(*) FILTER (z.is_right) || '/' || count(*) AS haiku_alone,
    count(*) FILTER (if(a.is_sure, a.is_right, z.is_right)) || '/' || count(*) AS cascade
FROM pairs JOIN answers a ON a.arm = first_arm
JOIN answers z ON z.arm = last_arm AND z.case_id = a.case_id AND z.repeat = a.repeat
GROUP BY first_arm ORDER BY first_arm
