SELECT label_set_a, label_set_b, agreed || '/' || cases AS agreed,
    agreement AS agreement_rate, round(kappa, 2) AS kappa
FROM label_agreement
WHERE run = $run AND study = $study AND question = 'tier' AND split IS NULL
ORDER BY ALL
