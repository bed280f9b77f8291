-- Tasks that nothing is moving on, by DAG. One that waits behind other running tasks is not stuck.
WITH current_try AS NOT MATERIALIZED (SELECT * FROM task_instance WHERE {})
SELECT t.state, t.dag_id, t.queue, count(*) AS tasks, min(t.task_id) AS task_id
FROM current_try t
JOIN dag_run r USING (dag_id, run_id)
JOIN dag d USING (dag_id)
LEFT JOIN trigger g ON g.id = t.trigger_id
LEFT JOIN job j ON j.id = g.triggerer_id
WHERE r.state = 'running' AND CASE t.state
    WHEN 'running' THEN coalesce(t.last_heartbeat_at, t.start_date) < now() - interval '6 minutes'
    WHEN 'queued' THEN t.queued_dttm < now() - interval '10 minutes'
        AND NOT EXISTS (SELECT FROM current_try o WHERE o.state = 'running' AND o.queue = t.queue)
    WHEN 'scheduled' THEN NOT d.is_paused AND t.scheduled_dttm < now() - interval '10 minutes'
        AND NOT EXISTS (
            SELECT FROM current_try o WHERE o.state IN ('queued', 'running') AND o.pool = t.pool
        )
    WHEN 'deferred' THEN g.created_date < now() - interval '5 minutes'
        AND coalesce(j.latest_heartbeat < now() - interval '5 minutes', true)
END
GROUP BY t.state, t.dag_id, t.queue
ORDER BY t.dag_id, t.state
