-- One row each time that `runner verdict` answered. The view `verdicts` is of a study's limits.
--   verdict: yes, no or undecided.
--   policy: The policy that was tested.
--   replaces: The arm whose place it would take.
--   margin: How much less accurate it was allowed to be. NULL if accuracy was not compared.
--   max_error: The bound on the errors that no person sees, if one was asked for.
--   difference: The policy's accuracy less that arm's.
--   ci_low, ci_high: The 95% interval of the difference.
--   unseen_error: The share that was wrong, of the cases that no person would see.
--   saving_usd: What the policy saves on `volume` cases. NULL if a cost is unknown.
--   volume: The number of cases that the saving is for.
--   cases: The cases that it was tested on.
--   chosen_on, tested_on: The splits, or seeded halves. NULL `chosen_on` means that the policy was given.
--   assumed: Whether it rests on an assumed person.
--   look: 1 for the first verdict in this store on those cases, 2 for the next, and so on.
--   options: What was asked, as the keywords of `Result.verdict`.
--   recorded_at: When it was given, in UTC.
CREATE VIEW policy_verdicts AS
SELECT * EXCLUDE (tested_split) FROM _policy_verdicts;
