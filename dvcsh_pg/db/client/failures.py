"""Our errors for psycopg's."""

import psycopg

from ...errors import Error, InputError

# Data exceptions, constraint violations, and names or types that don't fit: the caller's values are at fault.
_INPUT_STATES = (
    "22",
    "23",
    "3F",
    "42602",
    "427",
    "42804",
    "42809",
    "42846",
    "42883",
    "42P01",
    "42P06",
    "42P07",
    "P0002",
)
# No such table, column, function or type.
GONE_STATES = ("42P01", "42703", "42883", "42704")
# Where PostgreSQL gives those states for something else: a RAISE, a comparison that a type lacks, and a shard's error.
_OTHER_SOURCES = ("exec_stmt_raise", "op_error", "pgfdw_report")


def translate(error: psycopg.Error) -> Error:
    """Our error for psycopg's, with the server's fields kept."""
    diag, state = error.diag, error.sqlstate
    kind = InputError if (state or "").startswith(_INPUT_STATES) or isinstance(error, psycopg.DataError) else Error
    message = (diag.message_primary or " ".join(str(error).split())).rstrip(".")
    if diag.context and diag.context.startswith("COPY"):
        message += f" ({diag.context.splitlines()[0]})"
    return kind(message + ".", sqlstate=state, detail=diag.message_detail, hint=diag.message_hint)


def missed_inside(error: Error, schema: str) -> str | None:
    """PostgreSQL's message, if the error is that a function in `schema` names something that is not there."""
    cause = error.__cause__.diag if isinstance(error.__cause__, psycopg.Error) else None
    if not cause or error.sqlstate not in GONE_STATES or (cause.source_function or "").startswith(_OTHER_SOURCES):
        return None
    return (
        cause.message_primary if schema.replace('"', '""') + "." in (cause.context or "").replace('".', ".") else None
    )


def lost_connection(error: BaseException) -> bool:
    """Whether the server went away, or ended the session."""
    cause = error.__cause__
    return isinstance(cause, psycopg.OperationalError) and (cause.sqlstate or "08").startswith(("08", "57P"))


def not_in_a_pipeline(what: str) -> Error:
    return Error(f"This call needs {what}, which a pipeline cannot run.", hint="Make it outside connection.pipeline().")


def has_several_statements(error: psycopg.Error) -> bool:
    """Whether the server refused a text because it holds more than one statement."""
    return error.sqlstate == "42601" and error.diag.source_function == "exec_parse_message"
