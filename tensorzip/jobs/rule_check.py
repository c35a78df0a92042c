"""Whether each target by name has found a variable or a file."""

from tensorzip.core.dataset import Description
from tensorzip.core.settings import Settings, rule_text
from tensorzip.errors import ArgumentError, listing


class RuleCheck:
    """Refuses a name that matches nothing, which would leave its variable to another target."""

    def __init__(self, settings: Settings, inputs: int) -> None:
        self._unmatched, self._is_only_input = dict.fromkeys(settings.rules), inputs == 1

    def see(self, description: Description) -> None:
        """A single input is refused before any work. A batch can only be at its end."""
        names = [variable.name for variable in description.variables] or [""]
        for rule in list(self._unmatched):
            if any(rule.matches(name, description.name) for name in names):
                self._unmatched.pop(rule, None)
        if self._is_only_input:
            self.refuse_unmatched()

    def refuse_unmatched(self) -> None:
        if self._unmatched:
            flags = listing(map(rule_text, self._unmatched))
            raise ArgumentError(f"{flags} matches no variable and no file; check the name")
