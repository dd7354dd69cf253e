"""Follows every state that the model allows, and drops those that the scheduler rules out."""

import pickle


class Disagreement(AssertionError):
    """The scheduler did something that the model does not allow."""


def require(condition, complaint):
    if not condition:
        raise Disagreement(complaint)


class Undecided:
    """A model that can leave a choice to the scheduler."""

    def may(self):
        """Both answers are followed, each in a copy of the model."""
        if self.asked == len(self.answers):
            self.answers.append(False)
        self.asked += 1
        return self.answers[self.asked - 1]

    def any_of(self, options):
        *others, last = options
        return next((each for each in others if not self.may()), last)


class Possible:
    def __init__(self, model):
        self.models = [model]

    def tell(self, event, *args, returned=None, **options):
        """Keeps the states in which this can happen, and returns what the scheduler returned."""
        kept, complaints = {}, []
        for frozen in map(pickle.dumps, self.models):
            untried = [[]]
            while untried:
                given, model = untried.pop(), pickle.loads(frozen)
                model.answers, model.asked = list(given), 0
                try:
                    expected = getattr(model, event)(*args, **options)
                    require(expected == returned, f"{event} gave {returned}, not {expected}")
                    kept.setdefault(repr(model), model)
                except Disagreement as complaint:
                    complaints.append(str(complaint))
                untried += ([*model.answers[:n], True] for n in range(len(given), model.asked))
        require(kept, "\n  or: ".join(dict.fromkeys(complaints)))
        self.models = list(kept.values())
