"""What a reader should see first. The screens, the terminal and the printed summary share this order."""

from dataclasses import dataclass

from ehrcohort.terminology.codes import is_administrative
from metadrug.result import Recommendation, Suggestion
from vecocare.results import Diagnosis, Prediction

MOST_LEADING = 8
# A chance this far above the usual rate is about the patient rather than the hospital.
RAISED_BY = 0.1


@dataclass(frozen=True)
class MedicationLists:
    """`missed` was given last time and is not suggested now, which is never advice to stop it."""

    leading: list[Suggestion]
    also_raised: list[Suggestion]
    routine: list[Suggestion]
    missed: list[Suggestion]

    @property
    def still_running(self) -> list[Suggestion]:
        """The missed drugs that are not known to have ended before the last discharge."""
        return [suggestion for suggestion in self.missed if not suggestion.stopped_last_time]

    @property
    def ended(self) -> list[Suggestion]:
        return [suggestion for suggestion in self.missed if suggestion.stopped_last_time]


def rise(suggestion: Suggestion) -> float:
    return suggestion.probability - suggestion.usual_rate


def medication_lists(answer: Recommendation) -> MedicationLists:
    raised = sorted((s for s in answer.medications if rise(s) >= RAISED_BY), key=rise, reverse=True)
    leading = [suggestion for suggestion in raised if suggestion.recommended][:MOST_LEADING]
    return MedicationLists(
        leading=leading,
        also_raised=[suggestion for suggestion in raised if suggestion not in leading],
        routine=[suggestion for suggestion in answer.suggested if rise(suggestion) < RAISED_BY],
        missed=[s for s in answer.medications if s.given_last_time and not s.recommended],
    )


@dataclass(frozen=True)
class DiagnosisLists:
    """Each list runs from the likeliest down."""

    new: list[Diagnosis]
    recurring: list[Diagnosis]
    administrative: list[Diagnosis]


def diagnosis_lists(answer: Prediction) -> DiagnosisLists:
    clinical = [diagnosis for diagnosis in answer.diagnoses if not is_administrative(diagnosis.code)]
    return DiagnosisLists(
        new=[diagnosis for diagnosis in clinical if not diagnosis.recorded],
        recurring=[diagnosis for diagnosis in clinical if diagnosis.recorded],
        administrative=[diagnosis for diagnosis in answer.diagnoses if is_administrative(diagnosis.code)],
    )
