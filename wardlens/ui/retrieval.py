"""The patients whom VecoCare retrieved, and one of them side by side with this patient."""

from ehrcohort.records import Patient
from ehrcohort.terminology.codes import is_administrative
from vecocare.results import Prediction
from wardlens.timeline import conditions, rows
from wardlens.ui import html
from wardlens.ui.session import View

# For each of the two patients.
COURSE_VISITS = 4


def peers(view: View, answer: Prediction) -> None:
    found = [*answer.similar, *answer.dissimilar]
    if not found:
        html.notice(answer.parts_off.get("retrieval", "There is no other training patient to retrieve."))
        return
    chosen = found[min(view.recall("peer", 0), len(found) - 1)]
    patients = {
        p.patient_id: p for p in view.cohort.patients({peer.patient_id for peer in found}, notes=False)
    }
    [peer] = view.cohort.patients([chosen.patient_id])
    sides = [(view.patient, view.position), (peer, peer.position(chosen.visit_id))]
    columns = [(patient, position, now) for patient, now in sides for position in _course(patient, now)]
    own = _conditions(view.history)
    histories = [patients[each.patient_id].until(each.visit_id) for each in found]
    html.panel(
        "retrieval.html",
        key="retrieval",
        scope=view.scope,
        on={"compare": lambda index: view.remember("peer", index)},
        view=view,
        answer=answer,
        chosen=chosen,
        histories=histories,
        shared=[len(own & _conditions(history)) for history in histories],
        own_count=len(own),
        sides=sides,
        columns=columns,
        classes=[
            html.column_class(position, now) + (" peer" if patient is peer else "")
            for patient, position, now in columns
        ],
        rows=rows([patient.visits[position] for patient, position, _ in columns], conditions),
    )


def _course(patient: Patient, now: int) -> range:
    """The last few visits that the model read, and the one that came next."""
    return range(max(0, now + 1 - COURSE_VISITS), min(now + 2, len(patient.visits)))


def _conditions(history: Patient) -> set[str]:
    groups = {code.group for visit in history.visits for code in visit.diagnoses}
    return {group for group in groups if not is_administrative(group)}
