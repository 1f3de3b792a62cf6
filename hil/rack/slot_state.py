"""A slot during one run: whether it can take work, and whether it is to be trusted."""

from datetime import UTC, datetime

from hil.rack import health
from hil.rack.attempt import Remedy
from hil.rack.outcome import Listener, Notice, SlotActivity
from hil.rack.rack import RackSlot
from hil.report.records import SlotHealth
from hil.report.wording import cause_of

LOCK_TIMEOUT_S = 5.0  # how long an attempt waits for a slot that is known to be busy


class SlotState:
    def __init__(self, config: RackSlot, record: health.Record, emit: Listener) -> None:
        self.config = config
        self.record = record
        self.occupied = False  # by an attempt of ours
        self.checks: list[Remedy | None] = []  # the tries that it still has, while a check is due
        self.busy_since: float | None = None
        self.next_poll = 0.0
        self.unreachable: str | None = None  # why this run has stopped waiting for it
        self._emit = emit
        self._failures = 0
        self._jobs = 0
        self._was_quarantined = self.quarantined
        if self.quarantined:
            self.order_check(may_cycle_power=True)

    @property
    def quarantined(self) -> bool:
        return self.record.state == "quarantined"

    @property
    def is_usable(self) -> bool:
        """Whether it can still take a job in this run."""
        return not self.unreachable and (bool(self.checks) or not self.quarantined)

    @property
    def remedies(self) -> list[Remedy]:
        return ["reconnect", "reset", "power cycle"] if self.config.has_power else ["reconnect", "reset"]

    @property
    def lock_timeout_s(self) -> float:
        """How long to wait for the slot's lock.

        It is zero at first, so that a job finds a free slot quickly.
        """
        return 0.0 if self.busy_since is None else LOCK_TIMEOUT_S

    def is_free(self, now: float) -> bool:
        return self.is_usable and not self.occupied and now >= self.next_poll

    def enter(self, now: float) -> None:
        self.occupied, self.next_poll = True, now + self.lock_timeout_s

    def found_busy(self, why: str, now: float, timeout_s: float) -> None:
        """Records that somebody else holds the slot. That does not count as a failure."""
        if self.busy_since is None:
            self.busy_since = now
            self._emit(Notice(f"{self.config.name} is busy: {cause_of(why)}"))
        if now - self.busy_since >= timeout_s:
            self.unreachable = f"It stayed busy for {timeout_s:g} s: {cause_of(why)}"

    def found_free(self) -> None:
        self.busy_since, self.next_poll = None, 0.0
        # Finer than other times, since it orders the slots that one run used.
        self.record = health.update(
            self.record, last_used=datetime.now(UTC).isoformat(timespec="milliseconds")
        )

    def gave_trouble(self, why: str) -> None:
        self._failures += 1
        self.record = health.update(self.record, reason=why)

    def gave_verdict(self, *, smoothly: bool) -> None:
        self._jobs += 1
        self.record = health.update(
            self.record, consecutive_failures=0 if smoothly else self.record.consecutive_failures + 1
        )
        if self.record.state == "unused":
            self.record = health.update(self.record, state="healthy")

    def order_check(self, *, may_cycle_power: bool) -> None:
        self.checks = [None, "power cycle"] if may_cycle_power and self.config.has_power else [None]

    def passed_check(self) -> None:
        self.checks = []
        if self._was_quarantined:
            self._was_quarantined = False
            self.record = health.update(self.record, state="healthy", consecutive_failures=0)
            self._emit(Notice(f"{self.config.name} passed its check, and is released from quarantine."))
        elif not self.quarantined:
            self.record = health.update(self.record, state="healthy")
            self._emit(Notice(f"{self.config.name} passed its check, and stays in use."))

    def skipped_check(self, why: str) -> None:
        """Leaves the slot's state as it is, since the trouble was not the slot's."""
        self.checks = []
        self._emit(Notice(f"{self.config.name} could not be checked: {cause_of(why)}", warning=True))

    def failed_check(self, why: str) -> None:
        self._failures += 1
        del self.checks[:1]
        if self.checks:
            return
        if self._was_quarantined:
            self.record = health.update(self.record, reason=why)
            self._emit(Notice(f"{self.config.name} stays in quarantine: {cause_of(why)}", warning=True))
        else:
            self.quarantine(self.record.reason)  # the job's trouble says more than the check's

    def quarantine(self, why: str) -> None:
        self.checks = []
        if not self.quarantined:
            self.record = health.update(self.record, state="quarantined", reason=why)
            self._emit(Notice(f"{self.config.name} is quarantined: {cause_of(why)}", warning=True))
            self.show()

    def show(self) -> None:
        state = "quarantined" if self.quarantined else "idle" if self.busy_since is None else "busy"
        self._emit(SlotActivity(self.config.name, "", state))

    def health(self) -> SlotHealth:
        config, record = self.config, self.record
        used = self._jobs or self._failures
        state = record.state if self.quarantined else "healthy" if used else "unused"
        reason = self.unreachable or record.reason
        return SlotHealth(
            config.name,
            config.board.name,
            config.probe,
            state,
            reason,
            record.since,
            self._failures,
            self._jobs,
        )
