-- Made-up rows may enter only the bundled warehouse.
SELECT 'event ' || event_id || ' is sample data, and this is not the bundled warehouse. Replace the file.'
FROM web_events
WHERE current_setting('stack.bundled', true) IS DISTINCT FROM 'on'
  AND event_hour = %(period)s
  AND (starts_with(event_id, 'SAMPLE-') OR starts_with(visitor_id, 'SAMPLE-'))
LIMIT 1
