"""What a site's schedd asks of a submit, and what it would say to a job."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import classad2
import htcondor2

_SPOOLED = {"JobStatus": 5, "HoldReasonCode": 16, "HoldReason": "Spooling input data files"}
# What is settled only at the real submit: the schedd's own ad and maps, what it adds to a job,
# and what htco adds. Only the schedd can judge a rule that mentions any of it.
_NOT_KNOWN_YET = re.compile(
    r"\b(MY|SCHEDD)\.|\b(userMap|userHome|User|OsUser|x509\w+|AuthToken\w+|OAuthServicesNeeded|Htco\w+"
    r"|JobBatchName|DAGManNodesLog|AllowedJobDuration|AllowedExecuteDuration|JobSubmitMethod)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """One SUBMIT_REQUIREMENT. `requirement` and `reason` are ClassAd expressions."""

    name: str
    requirement: str
    reason: str
    is_warning: bool


@dataclass(frozen=True, kw_only=True)
class Objection:
    rule: Rule
    reason: str


@dataclass(frozen=True, kw_only=True)
class SitePolicy:
    rules: tuple[Rule, ...] = ()
    transforms: str = ""  # the text of all job transforms, which change a job before the rules see it
    extended_commands: str = ""  # a ClassAd, one attribute a line

    @classmethod
    def local(cls) -> "SitePolicy":
        """The policy as far as this machine's configuration tells it, for when the schedd is away."""
        return cls(extended_commands=str(htcondor2.param.get("EXTENDED_SUBMIT_COMMANDS") or ""))

    def command_names(self) -> set[str]:
        """The site's own submit commands, in lower case."""
        return set(re.findall(r"(?m)^\s*(\w+)\s*=", self.extended_commands.lower()))

    def demands_spooling(self, job_ad: str, owner: str) -> Rule | None:
        """A rule that the job meets only if it is spooled. `job_ad` has one attribute a line."""
        plain = _job(job_ad, owner, spooled=False)
        spooled = _job(job_ad, owner, spooled=True)
        for rule in self.rules:
            passes = [_value(rule.requirement, job) is True for job in (plain, spooled)]
            if passes == [False, True] and not rule.is_warning:
                return rule
        return None

    def objections(self, job_ad: str, owner: str, *, spooled: bool = False) -> Iterator[Objection]:
        """Yield only the objections that the schedd is certain to raise too."""
        job = _job(job_ad, owner, spooled=spooled)
        for rule in self.rules:
            if _value(rule.requirement, job) is False and self._is_certain(rule, job):
                reason = _value(rule.reason, job)
                is_given = isinstance(reason, str) and reason
                yield Objection(
                    rule=rule, reason=str(reason) if is_given else f"{rule.requirement} is not met."
                )

    def _is_certain(self, rule: Rule, job: classad2.ClassAd) -> bool:
        """Whether the schedd will see the same values as we do."""
        names = _words(rule.requirement)
        names |= {word for name in names if name in job for word in _words(str(job.lookup(name)))}
        return not _NOT_KNOWN_YET.search(rule.requirement) and names.isdisjoint(_words(self.transforms))


def _job(job_ad: str, owner: str, *, spooled: bool) -> classad2.ClassAd:
    job = classad2.parseOne(job_ad.strip(), classad2.ParserType.Old)
    job["Owner"] = owner
    if spooled:
        job.update(_SPOOLED)
    return job


def _words(text: str) -> set[str]:
    """The words of `text` that can be an attribute's name, in lower case."""
    words = re.findall(r"\b[a-z_]\w*\b(?!\s*[(.])", text.lower())
    # The older syntax of transforms writes set_Name.
    names = {re.sub(r"^(eval_set|set|copy|delete)_", "", word) for word in words}
    return names - {"true", "false", "undefined", "error", "is", "isnt"}


def _value(expression: str, job: classad2.ClassAd) -> object:
    """A rule may call the job JOB or TARGET, or name its attributes alone."""
    try:
        return classad2.ExprTree(re.sub(r"(?i)\b(JOB|TARGET)\.(?=\w)", "", expression)).eval(job)
    except (classad2.ClassAdException, ValueError):
        return None
