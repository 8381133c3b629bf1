"""The settings and trial parameters of each search, stored as metadata of the session."""

from collections.abc import Mapping
from typing import Any

from btb_suite._execution.session import Session
from btb_suite._validation import InputError

_METADATA_KEY = "searches"


class SearchHistory:
    """Stores each trial's parameters before the trial runs.

    A resumed search reads its trials from here. Another version of Optuna, or a failed run that
    now succeeds, therefore cannot give a stored trial's name to other parameters.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._searches: dict[str, Any] = session.get_metadata(_METADATA_KEY, {})

    def register_searches(
        self, settings: Mapping[str, Mapping[str, Any]], trial_count: int
    ) -> None:
        """Register searches by title. Raise `InputError` if that changes or omits a started one."""
        started = {title: search for title, search in self._searches.items() if search["trials"]}
        changes = []
        for title, search in started.items():
            if title not in settings:
                changes.append(f"the search for {title} is omitted")
                continue
            changes += [
                f"for {title}, {name} was {search['settings'][name]} and is now {value}"
                for name, value in settings[title].items()
                if search["settings"][name] != value
            ]
        stored_count = max((len(search["trials"]) for search in started.values()), default=0)
        if stored_count > trial_count:
            changes.append(f"trials is {trial_count:,}, and {stored_count:,} trials are stored")
        if changes:
            raise InputError(
                f"{self._session.output_directory} holds a different tuning: "
                f"{'; '.join(changes[:3])}. Restore these settings, or choose another directory",
                "out",
            )
        self._searches = {
            title: started.get(title, {"settings": search_settings, "trials": []})
            for title, search_settings in settings.items()
        }

    def get_trial(self, title: str, number: int) -> dict[str, Any] | None:
        """Return the parameters of trial `number`, counted from 1, if they are stored."""
        trials = self._searches[title]["trials"]
        return trials[number - 1] if number <= len(trials) else None

    def add_trial(self, title: str, parameters: Mapping[str, Any]) -> None:
        self._searches[title]["trials"].append(parameters)
        self._session.set_metadata(_METADATA_KEY, self._searches)
