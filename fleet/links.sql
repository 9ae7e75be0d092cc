-- Ties deliveries to publishes across nodes, in Spark or DuckDB. `records` has the columns in nodes.py.
-- Identical publishes are counted before they are joined, so a million twins cost no more than a million others.

WITH late AS (
    SELECT source, id, max_by(outcome, time_us) AS outcome, max_by(outcome_us, time_us) AS outcome_us
    FROM records
    WHERE event = 'outcome'
    GROUP BY source, id
),

messages AS (
    SELECT
        r.*,
        CASE WHEN late.id IS NULL THEN r.outcome ELSE late.outcome END AS last_outcome,
        coalesce(late.outcome_us, r.outcome_us) AS last_outcome_us
    FROM records AS r
    LEFT JOIN late ON r.source = late.source AND r.id = late.id
    WHERE r.event NOT IN ('outcome', 'note')
),

-- Into MQTT and STOMP only the body surely survives, so their deliveries seek that. A message is listed under its
-- fingerprint, and once more under its body if a delivery seeks it.
sought_bodies AS (
    SELECT DISTINCT body_fingerprint FROM messages WHERE is_by_body AND event IN ('deliver', 'get')
),

keyed AS (
    SELECT *, fingerprint AS sought, false AS is_body_key FROM messages WHERE fingerprint IS NOT NULL
    UNION ALL
    SELECT *, 'body ' || body_fingerprint AS sought, true AS is_body_key
    FROM messages
    WHERE body_fingerprint IN (SELECT body_fingerprint FROM sought_bodies)
),

accepted AS (
    SELECT *, coalesce(last_outcome, '') = 'returned' AS is_only_stored
    FROM keyed
    WHERE event = 'publish' AND discarded IS NULL AND coalesce(last_outcome, '') NOT IN ('rolled-back', 'channel-error')
),

publishes AS (
    SELECT
        *,
        row_number() OVER (
            PARTITION BY sought, vhost, route, route_key, traits, correlation_id, message_id, is_retained, is_only_stored
            ORDER BY time_us, source, id
        ) AS turn
    FROM accepted
    WHERE is_retained OR NOT is_only_stored
),

-- Publishes that no delivery can tell apart.
twins AS (
    SELECT
        sought, vhost, route, route_key, traits, correlation_id, message_id, is_retained, is_only_stored,
        count(*) AS total,
        min(time_us) AS first_us,
        min(CASE WHEN turn = 2 THEN time_us END) AS second_us,
        min_by(source, turn) AS source,
        min_by(id, turn) AS id,
        min(CASE WHEN turn = 1 THEN user_name END) AS first_user,
        min_by(client_ip, turn) AS first_ip,
        CASE WHEN min(user_name) = max(user_name) AND count(user_name) = count(*) THEN min(user_name) END AS common_user,
        CASE WHEN min(client_ip) = max(client_ip) THEN min(client_ip) END AS common_ip
    FROM publishes
    GROUP BY sought, vhost, route, route_key, traits, correlation_id, message_id, is_retained, is_only_stored
),

deliveries AS (
    SELECT
        *,
        -- A queue gives out each message afresh only once.
        sum(CASE WHEN is_fresh AND queue IS NOT NULL THEN 1 ELSE 0 END) OVER (
            PARTITION BY fingerprint, vhost, route, route_key, traits, queue ORDER BY time_us, source, id
        ) AS fresh_so_far
    FROM keyed
    WHERE event IN ('deliver', 'get') AND is_body_key = is_by_body
),

pairs AS (
    SELECT
        d.source, d.id, d.fresh_so_far, t.first_us, t.source AS publish_source, t.id AS publish_id,
        CASE WHEN t.second_us <= d.time_us + $skew_us THEN t.total ELSE 1 END AS candidates,
        CASE WHEN t.second_us <= d.time_us + $skew_us THEN t.common_user ELSE t.first_user END AS user_name,
        CASE WHEN t.second_us <= d.time_us + $skew_us THEN t.common_ip ELSE t.first_ip END AS client_ip
    FROM deliveries AS d
    JOIN twins AS t ON d.sought = t.sought
    WHERE t.first_us <= d.time_us + $skew_us
        AND (d.has_crossed OR coalesce(d.vhost = t.vhost, true))
        AND coalesce(d.route = t.route, true)
        AND coalesce(d.route_key = t.route_key, true)
        AND coalesce(d.traits = t.traits, true)
        AND coalesce(d.correlation_id = t.correlation_id, true)
        AND coalesce(lower(d.message_id) = lower(t.message_id), true)
        AND CASE WHEN d.is_retained THEN t.is_retained ELSE NOT t.is_only_stored END
),

joined AS (
    SELECT
        source, id,
        sum(candidates) = 1 AND max(fresh_so_far) <= 1 AS is_unique,
        max(fresh_so_far) > sum(candidates) AS may_be_uncaptured,
        min(publish_source) AS publish_source,
        min(publish_id) AS publish_id,
        CASE WHEN min(user_name) = max(user_name) AND count(user_name) = count(*) THEN min(user_name) END AS user_name,
        CASE WHEN min(client_ip) = max(client_ip) AND count(client_ip) = count(*) THEN min(client_ip) END AS client_ip
    FROM pairs
    GROUP BY source, id
),

-- Where one node has seen all of a message and its twins, its own model of the queues knows best.
spread AS (
    SELECT sought, min(source) = max(source) AS is_on_one_node FROM keyed GROUP BY sought
),

decided AS (
    SELECT
        m.*,
        j.is_unique, j.may_be_uncaptured, j.publish_source, j.publish_id, j.user_name AS publisher, j.client_ip AS publisher_ip,
        m.own_match IS NOT NULL AND (s.is_on_one_node OR m.event = 'return') AS is_own
    FROM messages AS m
    LEFT JOIN joined AS j ON m.source = j.source AND m.id = j.id
    LEFT JOIN spread AS s ON s.sought = CASE WHEN m.is_by_body THEN 'body ' || m.body_fingerprint ELSE m.fingerprint END
)

SELECT
    source, id, event, time_us, file, packet, client_ip, client_port, user_name, vhost, server_ip,
    exchange, routing_key, queue, redelivered, message_id, body_size, fingerprint, protocol, body_fingerprint,
    last_outcome AS outcome,
    last_outcome_us AS outcome_us,
    CASE WHEN is_own THEN own_match WHEN is_unique THEN 'unique' WHEN NOT is_unique THEN 'ambiguous' END AS publish_match,
    CASE WHEN is_own THEN CASE WHEN own_id IS NOT NULL THEN source END WHEN is_unique THEN publish_source END AS publish_source,
    CASE WHEN is_own THEN own_id WHEN is_unique THEN publish_id END AS publish_id,
    CASE WHEN is_own THEN own_user WHEN NOT may_be_uncaptured THEN publisher END AS publish_user,
    CASE WHEN is_own THEN own_client_ip WHEN NOT may_be_uncaptured THEN publisher_ip END AS publish_client_ip,
    -- Without a model of queues, nothing rules out that an identical message was waiting before the capture.
    CASE WHEN is_own THEN own_assumes WHEN is_unique IS NOT NULL AND (is_by_body OR NOT has_id) THEN 'no-backlog' END AS publish_assumes
FROM decided
