-- One row per run.
--   kind: games, eval, batch or import.
--   status: running, done, stopped (early, and resumable) or interrupted.
--   reason: Why it stopped.
--   time_scale: How many times faster than real time the simulator ran. Times are as measured.
--   ended_at: When it last ended, in UTC.
--   done, total: Games and decisions finished, and planned.
--   command: The command that started it.
--   runner_version: The version of decision-runner that last worked on it.
--   settings: Its latest limits, budget and other options.
--   works: Its matches and studies, with their seeds.
--   identity: The values and hashes that a resume may not change.
--   models: Each model's provider, id, limits and dated price.
--   addresses: The base URL that each model was last asked at, except under --simulate or --scheduler.
--   note: What `runner runs RUN --note` has said of it.
CREATE VIEW runs AS
WITH states AS (
    SELECT run, min(recorded_at) AS started_at, arg_min(command, recorded_at) AS command,
        arg_max(r, recorded_at) AS state
    FROM _runs r GROUP BY run
), pulses AS (
    SELECT run, arg_max(s, recorded_at) AS pulse FROM _samples s WHERE done IS NOT NULL
    GROUP BY run
), served AS (
    -- A service's log is whole at any time, so only its pulses say that a process has it open.
    SELECT run, state.kind = 'log' AND pulse.in_flight IS NOT NULL
        AND epoch(pulse.recorded_at) >= epoch(now()) - 30 AS is_served
    FROM states JOIN pulses USING (run)
)
SELECT run, state.kind,
    CASE WHEN is_served THEN 'running' WHEN state.status = 'running'
        AND epoch(greatest(state.recorded_at, pulse.recorded_at)) < epoch(now()) - 30
        THEN 'interrupted' ELSE state.status END AS status,
    state.simulated, started_at,
    CASE WHEN is_served THEN NULL
        WHEN state.kind = 'log' THEN greatest(state.recorded_at, pulse.recorded_at)
        WHEN state.status <> 'running' THEN state.recorded_at END AS ended_at,
    state.reason, state.time_scale,
    CASE WHEN pulse.recorded_at > state.recorded_at THEN pulse.done ELSE state.done END AS done,
    state.total, command, state.runner_version, state.settings, state.works, state.identity,
    state.models, state.addresses, note
FROM states LEFT JOIN pulses USING (run) LEFT JOIN served USING (run)
LEFT JOIN _run_notes USING (run);

-- One row per batch of a run under --batch-api.
--   batch: Our name for it, which starts each of its requests' ids.
--   state: submitting (no reply yet), waiting, collected, refused (it never ran), or lost (some paid answers could not be fetched).
--   remote_id: The provider's id for it.
--   requests: How many it holds.
--   reserved_usd: The most that it can cost.
--   submitted_at: In UTC.
--   answers_lost, written_off_usd: Of a lost batch, the answers that are gone, and the most that they cost.
--   deleted: Whether its requests and results have been deleted at the provider.
CREATE VIEW batches AS
SELECT run, batch, model, state, remote_id, requests, reserved_usd, submitted_at,
    if(state = 'lost', answers_lost, NULL) AS answers_lost,
    if(state = 'lost', written_off_usd, NULL) AS written_off_usd,
    coalesce(deleted, false) AS deleted
FROM _batches
QUALIFY row_number() OVER (PARTITION BY run, batch ORDER BY recorded_at DESC) = 1;

-- One row per batch that is out or lost: what a budget counts for it, beyond its stored answers.
CREATE VIEW _unsettled_batches AS
WITH stored AS (
    SELECT run, batch, count(*) AS results, sum(charged_usd) AS charged_usd FROM _attempts
    WHERE batch IS NOT NULL GROUP BY run, batch
)
SELECT run, batch, model,
    coalesce(answers_lost, greatest(0, requests - coalesce(results, 0))) AS requests,
    coalesce(written_off_usd, greatest(0, reserved_usd - coalesce(charged_usd, 0))) AS usd
FROM batches LEFT JOIN stored USING (run, batch)
WHERE state IN ('submitting', 'waiting', 'lost');

-- One row per change that `runner tune` made to a live run.
--   recorded_at: When the run took it, in UTC.
--   setting: concurrency, rpm, budget, pause, go_on or stop.
--   value: The new value of one of the first three.
CREATE VIEW tunings AS
SELECT run, recorded_at, setting, value FROM _tunings;

-- One row per request sent.
--   part: Which part of a request that was split, from 0.
--   attempt: Which try of that part, from 1, and from 1 again after a resume.
--   outcome: ok, invalid, mismatch, retry (a passing error), timeout, fail, stop or cancelled.
--   http_status: NULL if no reply came.
--   request_id: The provider's id for the request.
--   wait_ms: Time queued for a slot, the rate limits, the budget or an outage.
--   service_ms: Time from sending to the whole reply, or API time where a command reports it.
--   wall_ms: Time from sending to the whole reply, as measured here.
--   backoff_ms: Time slept before this attempt, after the one that failed.
--   new_connection: Whether the time includes opening a connection.
--   error: What went wrong.
--   answers: The answers, by question.
--   reply: The reply's body.
--   paused: Whether this process stood still meanwhile, which leaves the times NULL.
--   batch: The batch that it was part of. Its times are then NULL.
--   cached_tokens: The input tokens that were read from the host's cache. NULL if it was not used.
--   cache_saved_usd: How much less it cost than uncached. Negative for a write to the cache.
CREATE VIEW attempts AS
SELECT run, unit, arm, step, attempt, model, served_model, http_status, outcome, started_at,
    wait_ms, coalesce(reported_ms, service_ms) AS service_ms, backoff_ms, input_tokens,
    output_tokens, cost_usd, error, service_ms AS wall_ms, new_connection, request_id,
    request_hash, occurrence, part, answers, reply, coalesce(paused, false) AS paused, batch,
    cached_tokens, cache_saved_usd
FROM _attempts WHERE reused_from IS NULL;

-- One row per `ask`. Arms that share a call each have a row, so sum spend from `costs`.
--   outcome: ok, error, timeout, invalid_reply or version_mismatch.
--   error: What went wrong.
--   source: sent, shared (with another arm) or reused (from an earlier run).
--   reused: Whether the answer came from an earlier run, at no spend.
--   counted: Whether the arm is charged this call's time and cost.
--   retries: Attempts after the first.
--   service_ms: The time of the attempt that ended the call.
--   total_ms: Every attempt, with waits and backoffs.
--   cost_usd: What the arm is charged: the list price, even if the call was shared or reused.
--   request: The body as sent, or a list of its parts. Images appear as hashes.
--   answers: The answers, by question.
CREATE VIEW calls AS
SELECT run, unit, arm, step, model, served_model, outcome, error, started_at, source,
    source = 'reused' AS reused, counted, retries, service_ms, total_ms, input_tokens,
    output_tokens, cost_usd, request_hash, occurrence,
    CASE
        WHEN state IS NULL OR text_in_case IS NOT TRUE THEN request
        WHEN starts_with(state, '"') THEN replace(request, '<case text>', state[2:-2])::JSON
        ELSE replace(request, '"<case text>"', state)::JSON
    END AS request,
    answers
FROM (SELECT *, regexp_replace(unit, '#\d+$', '') AS case_key FROM _calls) LEFT JOIN (
    SELECT run, study || '/' || case_id AS case_key, any_value(state::VARCHAR) AS state
    FROM _cases GROUP BY ALL
) USING (run, case_key);

-- One row per model and version that served it. Percentiles are nearest rank, of successful
-- attempts. A failed attempt counts under the run's only served version, if there is just one.
--   n: Successful attempts.
--   mean_ms, p50_ms, p95_ms, p99_ms: Their service time.
--   errors: Attempts that failed other than by a timeout, invalid replies included.
--   timeouts: Attempts that timed out.
--   retries: Attempts after a call's first.
--   mean_wait_ms: Time queued before an attempt.
CREATE VIEW latency AS
WITH by_outcome AS (
    -- Each outcome is a group, since a FILTER on each aggregate would copy every row again.
    SELECT run, model, served_model, outcome, count(*) AS sent, count_if(attempt > 1) AS retries,
        sum(wait_ms) AS wait_ms, count(wait_ms) AS waits, list(service_ms) AS times,
        count(service_ms) AS timed, avg(service_ms) AS mean_ms,
        quantile_disc(service_ms, [0.5, 0.95, 0.99, 0.94]) AS percentiles
    FROM attempts
    WHERE NOT (step = 'outage-probe' AND outcome = 'ok') -- a tiny request would flatter
    GROUP BY run, model, served_model, outcome
), ranked AS (
    SELECT * EXCLUDE (times), unnest([_p95_interval_of_independent(times, timed, least_sorted)]) AS p95_ends
    -- Of 4,000 times or more, both ends of that interval lie above the 94th percentile.
    FROM (SELECT *, if(timed < 4000, '-infinity', percentiles[4]) AS least_sorted FROM by_outcome)
), placed AS (
    SELECT * REPLACE (CASE WHEN outcome <> 'ok' AND min(served_model) OVER own = max(served_model) OVER own
        THEN max(served_model) OVER own ELSE served_model END AS served_model)
    FROM ranked WINDOW own AS (PARTITION BY run, model)
), figures AS (
    SELECT run, model, served_model, coalesce(max(sent) FILTER (outcome = 'ok'), 0) AS n,
        max(mean_ms) FILTER (outcome = 'ok') AS mean_ms,
        max(percentiles) FILTER (outcome = 'ok') AS percentiles,
        max(p95_ends) FILTER (outcome = 'ok') AS p95_ends,
        coalesce(sum(sent) FILTER (outcome NOT IN ('ok', 'timeout', 'cancelled')), 0)::BIGINT AS errors,
        coalesce(sum(sent) FILTER (outcome = 'timeout'), 0)::BIGINT AS timeouts,
        coalesce(sum(retries), 0)::BIGINT AS retries, sum(wait_ms) / nullif(sum(waits), 0) AS mean_wait_ms
    FROM placed GROUP BY run, model, served_model
)
SELECT run, model, served_model, n, percentiles[1] AS p50_ms, percentiles[2] AS p95_ms,
    percentiles[3] AS p99_ms, errors, timeouts, retries, mean_ms, mean_wait_ms,
    p95_ends.low AS p95_low_ms, p95_ends.high AS p95_high_ms
FROM figures;

-- One row per model: what the run spent. Shared calls count once, and reused answers not at all.
--   attempts: Requests sent.
--   reused: Answers taken from an earlier run.
--   input_tokens, output_tokens: The total of those reported. NULL if none was.
--   cost_usd: The total over the attempts whose cost is known. NULL if none is.
--   missing_usage: Attempts that may have been billed but whose cost is unknown.
--   in_flight_lost: Under a budget or in a batch, requests sent and never settled: in flight, or lost.
--   budget_usd: What a budget counts: the cost, plus the most that the unknown ones could cost.
--   cached_tokens: The input tokens that were read from the host's cache. NULL if it was not used.
--   cache_saved_usd: What caching saved, less what writing to the cache cost.
CREATE VIEW costs AS
WITH spent AS (
    SELECT run, model, count(*) AS attempts, sum(input_tokens)::BIGINT AS input_tokens,
        sum(output_tokens)::BIGINT AS output_tokens, sum(cost_usd) AS cost_usd,
        count(*) FILTER (cost_usd IS NULL AND charged_usd IS DISTINCT FROM 0) AS missing_usage,
        sum(charged_usd) AS charged_usd, sum(cached_tokens)::BIGINT AS cached_tokens,
        sum(cache_saved_usd) AS cache_saved_usd
    FROM _attempts WHERE reused_from IS NULL GROUP BY run, model
), reused AS (
    SELECT run, model, count(*) AS reused FROM _attempts WHERE reused_from IS NOT NULL
    GROUP BY run, model
), unsettled AS (
    SELECT run, model, sum(requests)::BIGINT AS lost, sum(usd) AS reserved_usd
    FROM (
        SELECT run, model, sign(reserved_usd) AS requests, reserved_usd AS usd FROM _reservations
        ANTI JOIN _attempts USING (run, reservation)
        -- Release 0.1 also wrote a batch's money here, apart from its state.
        ANTI JOIN (SELECT run, batch AS reservation FROM _batches) USING (run, reservation)
        UNION ALL
        SELECT run, model, requests, usd FROM _unsettled_batches
    ) GROUP BY run, model
)
SELECT run, model, input_tokens, output_tokens,
    CASE WHEN attempts IS NULL AND lost IS NULL THEN 0 ELSE cost_usd END AS cost_usd,
    coalesce(attempts, 0) AS attempts, coalesce(reused, 0) AS reused,
    coalesce(missing_usage, 0) AS missing_usage, coalesce(lost, 0) AS in_flight_lost,
    coalesce(charged_usd + reserved_usd, charged_usd, reserved_usd) AS budget_usd,
    cached_tokens, cache_saved_usd
FROM spent FULL JOIN unsettled USING (run, model) FULL JOIN reused USING (run, model);

-- One row per second of a run and process: how late the event loop woke, which adds to every measured time.
--   recorded_at: The end of that second, in UTC.
--   in_flight: Requests awaiting a reply.
--   lag_mean_ms, lag_p95_ms, lag_max_ms: How late a timer fired.
CREATE VIEW loop_lag AS
SELECT run, recorded_at, in_flight, lag_mean_ms, lag_p95_ms, lag_max_ms FROM _samples
WHERE lag_max_ms IS NOT NULL;

-- One row per model and served version: whether a busy client inflated its latency.
--   p95_ms: The measured 95th percentile.
--   lag_ms: The event loop's 95th percentile lag, averaged over the seconds with calls in flight.
--   distorted: Whether the lag is over 5 ms and over a tenth of p95_ms.
CREATE VIEW latency_distortion AS
WITH lag AS (
    SELECT run, weighted_avg(lag_p95_ms, in_flight) AS lag_ms FROM _samples
    WHERE in_flight > 0 GROUP BY run
)
SELECT run, model, served_model, p95_ms, lag_ms,
    coalesce(lag_ms > 5 AND lag_ms > p95_ms / 10, false) AS distorted
FROM latency LEFT JOIN lag USING (run) WHERE n > 0;
