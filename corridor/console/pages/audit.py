"""The audit log."""

from starlette.responses import Response

from corridor.console.visits import Pages, Visit
from corridor.operators.audit import audit_page

pages = Pages()


@pages.get("/audit")
async def audit(visit: Visit) -> Response:
    page = await audit_page(visit.app, subject=visit.asked("subject"), **visit.paging)
    return await visit.show("audit.html", page=page)
