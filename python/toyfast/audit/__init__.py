"""Did a checkpoint get better, or did it learn what the judge likes?"""

from toyfast.audit.default_method import audit
from toyfast.audit.probing.leads import Preference
from toyfast.audit.probing.probe import Probe, probe
from toyfast.audit.promotion import Review, review
from toyfast.audit.result_files import read_result, to_json, write_result
from toyfast.audit.results import Audit
from toyfast.audit.submission import write_review
from toyfast.audit.two_pass_method import StyleParts, TwoPass, style_parts, two_pass

__all__ = [
    "Audit",
    "Preference",
    "Probe",
    "Review",
    "StyleParts",
    "TwoPass",
    "audit",
    "probe",
    "read_result",
    "review",
    "style_parts",
    "to_json",
    "two_pass",
    "write_result",
    "write_review",
]
