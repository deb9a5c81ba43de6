"""What made an item's result, and what has changed since."""

from orchestrator.core.records.record import Checkout, Dependencies
from orchestrator.core.records.staleness import shown
from orchestrator.errors import InputError
from orchestrator.files import products, streams
from orchestrator.files.records.judging import Judge
from orchestrator.results import AcceptanceFacts, FileFacts, ParentItems, Provenance
from orchestrator.store.database import Store
from orchestrator.store.polling import jobs
from orchestrator.store.records import records, results
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import revisions, sweeps
from orchestrator.store.sweeps.shares import Shares

_PATTERNS_SHOWN = 20


def provenance(store: Store, name: str, index: int) -> Provenance:
    """An item that is being run again, or whose rerun has failed, tells of the result that it had."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        item = sweeps.item(session, sweep, index)
        if item.revision is None:
            raise InputError(
                f"Item {index} of {name} has no result: it is {item.state}. See `htco logs {name}:{index}`."
            )
        job = next(iter(jobs.by_ids(session, [item.done_by] if item.done_by else [])), None)
        attempt = job and attempts.at(session, job, index)
        row = (attempt.row if attempt else item.earlier_row) or item.row
        result = results.of_item(session, sweep.id, index)._replace(earlier_row=row)
        recipe = revisions.recipe_at(session, sweep, item.revision)
        original = item.accepted or item
        record = records.find(session, original.record)
        written = records.written(session, sweep.id)
        share = Shares.of_sweep(session, sweep).of(session, index)
    folder = sweep.description.folder
    shared, own = record.dependencies if record else Dependencies(), original.own or Dependencies()
    checkout = (record and record.checkout) or Checkout()
    reasons = Judge(store, sweep).reasons_of([result])[index]
    files = products.Products(recipe).of(index, row)
    lacking = products.DoneProducts(sweep).lacking(store, range(index, index + 1))
    run = streams.Run(recipe=recipe, index=index, row=row, job_id=None, starts=0)
    return Provenance(
        sweep=name,
        index=index,
        params=row.params,
        state=item.state,
        command=run.as_typed(),
        folder=folder,
        job_id=job.job_id if job else None,
        host=job.host if job else None,
        submitted_at=job.submitted_at if job else None,
        started_at=attempt.started_at if attempt else None,
        ended_at=attempt.ended_at if attempt else None,
        recorded=record is not None,
        dependencies=[
            FileFacts(
                path=shown(file.path, folder), fingerprint=file.fingerprint.content or None, use=file.use
            )
            for file in sorted((*shared.files, *own.files))
        ],
        packages={package.name: package.version for package in shared.packages},
        variables=[variable for variable, value in shared.variables.items() if value],
        commit=checkout.commit,
        dirty=checkout.is_dirty,
        parents=[
            ParentItems(sweep=parent.name, first=theirs[0], last=theirs[-1], count=len(theirs))
            for parent, theirs in share
        ],
        outputs=[
            FileFacts(path=shown(path, folder), fingerprint=content or None)
            for path, content in zip(files.results, item.outputs or [""] * len(files.results), strict=False)
        ],
        not_followed=[
            f"{shown(path, folder)} {why}" for path, why in (shared.unchecked | own.unchecked).items()
        ],
        written=[shown(pattern, folder) for pattern in sorted(written.sure)[:_PATTERNS_SHOWN]],
        accepted=AcceptanceFacts(time=item.accepted.at, despite=item.accepted.despite)
        if item.accepted
        else None,
        stale=(reasons[0].is_certain or None) if reasons else False,
        changes=[reason.text for reason in reasons]
        + [f"{shown(path, folder)} {what}" for _, path, what in lacking],
    )
