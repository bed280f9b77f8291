INSERT INTO traffic (day, page, is_sample, events, visitors)
SELECT
    %(day)s,
    page,
    starts_with(event_id, 'SAMPLE-') OR starts_with(visitor_id, 'SAMPLE-') AS is_sample,
    count(*),
    count(DISTINCT visitor_id)
FROM web_events
WHERE event_hour >= %(start)s AND event_hour < %(end)s
GROUP BY page, is_sample
RETURNING events, page, is_sample, visitors
