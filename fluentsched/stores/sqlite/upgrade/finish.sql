UPDATE fluentsched_meta SET
    (store_id, ever_served) = (SELECT store_id, ever_served FROM fluentsched_old_meta),
    all_set_by = (SELECT coalesce(max(anchor), 0) FROM fluentsched_keys);
DROP TABLE fluentsched_old_meta;

-- Whoever opens the store next puts digests in their place.
INSERT INTO fluentsched_dedupes (value, at) SELECT 'plain:' || value, at FROM fluentsched_old_dedupes;
