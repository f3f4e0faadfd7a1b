-- A collection of images. `table` has a row for each image, and `settings` one row for the whole folder.

-- name: create_settings
CREATE TABLE {{ settings }} AS SELECT $1::text AS folder, $2::text AS extractor, $3::bytea AS state

-- name: settings
SELECT folder, extractor, state FROM {{ settings }}

-- name: move_folder
UPDATE {{ settings }} SET folder = $1

-- name: drop
DROP TABLE IF EXISTS {{ table }}, {{ settings }}

-- name: stamps
SELECT id, stamp FROM {{ table }}

-- name: delete
DELETE FROM {{ table }} WHERE id = ANY ($1)

-- name: labels
SELECT id, label FROM {{ table }} WHERE id = ANY ($1)

-- name: sample
SELECT id, label FROM {{ table }} ORDER BY random() LIMIT $1

-- name: file
SELECT folder, stamp FROM {{ table }}, {{ settings }} WHERE id = $1
