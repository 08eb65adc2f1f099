"""Learning from the verdicts, and undoing it."""

import msgspec
from flask import Blueprint, redirect
from flask.typing import ResponseReturnValue

from birdwatchd.models.learnt import LEARNT_NAME, status
from birdwatchd.web.learning import Task
from birdwatchd.web.visit import Visit, asked, link, parts, reads

views = Blueprint("learning", __name__)


class Order(msgspec.Struct):
    task: Task


@views.get("/learning")
@reads
def learning(visit: Visit) -> ResponseReturnValue:
    folder = parts().folder
    counts = sorted(visit.history.verdict_counts().items(), key=lambda item: (-item[1].total(), item[0]))
    return visit.render(
        "learning.html", counts=counts, learnt=status(folder), learnt_path=str(folder / LEARNT_NAME)
    )


@views.post("/learning")
def learn() -> ResponseReturnValue:
    parts().access.require_change()
    parts().learning.start(asked(Order).task)
    return redirect(link("learning"), 303)
