WITH mistakes AS (
    SELECT label_set, arm,
        coalesce(sum(n) FILTER (label = 'start' AND answer IS DISTINCT FROM label), 0) AS held,
        coalesce(sum(n) FILTER (label = 'plan' AND answer IS DISTINCT FROM label), 0) AS started
    FROM collapsed($run, MAP {'needs_planning': 'plan', '*': 'start'})
    WHERE study = $study AND question = 'tier' GROUP BY label_set, arm
), pairs(arm_a, arm_b) AS (
    VALUES ('haiku-rubric', 'jev'), ('haiku', 'jev'),
        ('haiku-rubric-packet', 'jev-packet'), ('haiku-packet', 'jev-packet')
)
SELECT a.label_set AS labels, arm_a, arm_b,
    a.held || ' held, ' || a.started || ' started' AS mistakes_a,
    b.held || ' held, ' || b.started || ' started' AS mistakes_b,
    round(break_even(a.held, a.started, b.held, b.started), 2) AS price,
    CASE WHEN (a.started, a.held) = (b.started, b.held) THEN 'neither'
        ELSE if((a.started, a.held) < (b.started, b.held), arm_a, arm_b)
            || if(price IS NULL, ', at any price', ', above that price') END AS cheaper
FROM pairs
JOIN mistakes a ON a.arm = arm_a
JOIN mistakes b ON b.arm = arm_b AND b.label_set = a.label_set
ORDER BY labels, arm_b, arm_a
