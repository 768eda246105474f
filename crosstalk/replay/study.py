"""The public result of a replay run, with its notebook display."""

from dataclasses import dataclass
from html import escape

from crosstalk.replay.results import RunResults, summarize_results
from crosstalk.replay.writers.html_view import render_view


@dataclass(frozen=True, slots=True, repr=False)
class Study(RunResults):
    """The results of one replay run. A notebook displays it as the interactive view."""

    @classmethod
    def from_failures(cls, *failures: str) -> Study:
        """Return a study that has no files, only the error messages `failures`."""
        return cls((), summarize_results([], 0), failures)

    def __repr__(self) -> str:
        return f"<Study of {len(self.files)} files, {len(self.failures)} failed: {', '.join(self.pooled.scores)}>"

    def html(self) -> str:
        """Return the interactive view as one self-contained HTML page."""
        return render_view(self)

    def _repr_html_(self) -> str:
        attributes = 'sandbox="allow-scripts" title="Replay" style="width:100%;height:900px;border:0"'
        return f'<iframe {attributes} srcdoc="{escape(self.html())}"></iframe>'
