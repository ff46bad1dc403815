"""Templates for the plain tables: two invented patients, to be replaced by one's own."""

import io
import zipfile

TABLES = {
    "visits": """patient_id,visit_id,date,age,sex,site,visit_type,died,discharge_date
P001,V001,2024-01-15,71,F,North,emergency,no,2024-01-18
P001,V002,2024-09-03,72,F,North,elective,no,2024-09-06
P002,V003,2024-05-20,58,M,South,emergency,no,2024-05-22
""",
    "diagnoses": """visit_id,code,system
V001,I48.91,icd10
V001,I10,icd10
V002,M17.11,icd10
V003,E11.9,icd10
""",
    "procedures": """visit_id,code,system
V002,0SRC0J9,icd10
""",
    "medications": """visit_id,drug,route,dose,start,stop
V001,apixaban,oral,5 mg,2024-01-15,2024-01-18
V001,metoprolol,oral,25 mg,2024-01-15,2024-01-18
V002,paracetamol,oral,1 g,2024-09-03,2024-09-06
V003,metformin,oral,500 mg,2024-05-20,2024-05-22
""",
    "notes": """visit_id,text,category
V001,"Palpitations for two days, found to be in atrial fibrillation.",Discharge summary
""",
    "allergies": """patient_id,allergy
P002,penicillin
""",
}


def templates_zip() -> bytes:
    """A zip that imports as it is."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in TABLES.items():
            archive.writestr(f"{name}.csv", text)
    return buffer.getvalue()
