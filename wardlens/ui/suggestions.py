"""MetaDrug's answer: what is suggested, and what was given last time and is not."""

from collections import defaultdict

from ehrcohort.records import Visit
from ehrcohort.safety import Alerts
from metadrug.result import Recommendation
from wardlens.ranking import medication_lists
from wardlens.ui import html
from wardlens.ui.session import View


def suggestions(view: View, answer: Recommendation, alerts: Alerts, *, is_changed: bool) -> None:
    html.panel(
        "suggestions.html",
        key="suggestions",
        scope=view.scope,
        view=view,
        answer=answer,
        lists=medication_lists(answer),
        alerts=alerts,
        is_changed=is_changed,
        has_history=any(suggestion.given_before for suggestion in answer.medications),
        unlearned=sorted(view.visit.medications - {suggestion.code for suggestion in answer.medications}),
    )


def missed(view: View, answer: Recommendation) -> None:
    last_stay = next((visit for visit in reversed(view.history.visits[:-1]) if visit.medications), Visit(""))
    last_time = defaultdict(list)
    for label, drug in dict.fromkeys((order.label, order.drug) for order in last_stay.orders):
        last_time[label].append(drug)
    html.show(
        "missed.html",
        missed=sorted(medication_lists(answer).missed, key=lambda one: one.code in view.visit.medications),
        last_time=last_time,
        ordered=view.visit.medications,
    )
