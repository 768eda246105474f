"""The user's rating of a session, and its effect on the post-call analysis."""

from crosstalk.dialog.state import DialogState
from crosstalk.errors import BadInputError
from crosstalk.store.models import RATINGS, Session

_MAX_REANALYSES = 2  # each may cost a model request


def check_rating(stars: int) -> None:
    """Raise `BadInputError` unless `stars` is an integer from 1 to 5."""
    if type(stars) is not int or stars not in RATINGS:
        raise BadInputError("a rating is a whole number from 1 to 5")


def apply_rating(session: Session, stars: int) -> bool:
    """Set the rating. Return True if this cleared the analysis of an ended session, which needs a new one."""
    state = DialogState(session)
    needs_analysis = stars != session.rating and session.ended is not None and state.reanalysis_count < _MAX_REANALYSES
    session.rating = stars
    if needs_analysis:
        state.reanalysis_count += 1
        session.analysis = None
    return needs_analysis
