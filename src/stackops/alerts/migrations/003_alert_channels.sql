-- The channels for which an alert has been queued, so that none gets it twice when the settings change.
ALTER TABLE stackkit.alerts ADD COLUMN channels text[] NOT NULL DEFAULT '{}';
