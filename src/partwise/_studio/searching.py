"""The thread that teaches and searches, always doing first what the user will see first.

A class with a backbone takes minutes to teach, so a second thread does that.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import partwise
from partwise import PartwiseError
from partwise._studio.drawings import Drawings, printable
from partwise._studio.project import Project
from partwise._studio.teaching import Teacher, is_new
from partwise._studio.warming import warm_up
from partwise._studio.work import FLOOR, Box, Match, Place, Search, Syllabus

# A view of more than this share of the page is not searched by itself: the page would be little
# slower.
VIEW_SHARE = 0.4
# Seconds between announcements of progress.
PULSE = 0.25

_log = logging.getLogger(__name__)


class View(NamedTuple):
    place: Place
    box: Box
    share: float  # of the page's area


class Job(NamedTuple):
    """To search a page for a class; only the view, if `glance`; or with no page, to teach it."""

    class_id: int
    version: str
    place: Place | None = None
    glance: bool = False


class Activity(NamedTuple):
    job: Job
    done: float  # from 0 to 1
    step: str = ""  # the title of what that is a share of
    time: float = 0.0


class _Superseded(Exception):
    """Another job comes first now."""


class Searcher:
    """Its attributes are guarded by the project's lock.

    Attributes:
        preparing: Whether the kernels are being compiled or loaded.
        stopped: Whether the user has stopped the search.
        activity, training: What the first thread is doing, and the second.
        failures: Why a class could not be taught, or a page could not be searched for it.
    """

    def __init__(self, project: Project, drawings: Drawings, teacher: Teacher) -> None:
        self._project, self._drawings, self._teacher = project, drawings, teacher
        self.preparing, self.stopped, self.failures = True, False, dict[Job, str]()
        self.activity: Activity | None = None
        self.training: Activity | None = None
        self._view: View | None = None
        self._glanced: set[Job] = set()
        self._loaded: Place | None = None
        self._interludes, self._closed = 0, False
        self._threads = [
            threading.Thread(target=each, name="partwise studio", daemon=True)
            for each in (self._run, self._train)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        with self._changing():
            self._closed = True
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()

    def look_at(self, place: Place, box: Box) -> None:
        width, height = self._drawings.page(place).size
        box = max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height)
        sides = max(0, box[2] - box[0]), max(0, box[3] - box[1])
        with self._project.changed:
            self._view = View(place, box, math.prod(sides) / (width * height))
            self._drawings.viewed = place
            self._project.changed.notify_all()

    def set_stopped(self, stopped: bool) -> None:
        """Going on also tries again whatever has failed."""
        with self._changing():
            self.stopped = stopped
            if not stopped:
                self.failures.clear()

    @contextmanager
    def interlude(self) -> Iterator[None]:
        """Leave the cores to the caller, whose search would else queue behind a whole page's."""
        with self._changing():
            self._interludes += 1
        try:
            yield
        finally:
            with self._changing():
                self._interludes -= 1

    def _run(self) -> None:
        # The first page is parsed while the browser starts.
        for place in self._project.work.places()[:1]:
            with suppress(Exception):
                self._drawings.page(place)
        chores = warm_up()
        has_chores = self._prepare(chores)
        while not self._closed:
            with self._project.changed:
                job, view = self._next(), self._view
            if job:
                self._attempt(job)
            elif view and view.place != self._loaded:
                self._load(view.place)
            elif has_chores:
                has_chores = self._prepare(chores)
            else:
                with self._project.changed:
                    self._project.changed.wait_for(lambda: self._has_work(view))  # noqa: B023

    def _train(self) -> None:
        while not self._closed:
            with self._changing():
                self._project.changed.wait_for(lambda: self._closed or self._untrained())
                if not (syllabus := self._untrained()):
                    continue
                self.training = Activity(job := Job(syllabus.shape.id, syllabus.version), 0)
            with self._doing(job, partial(self._watch_training, syllabus), blamed=job):
                self._teacher.taught(syllabus)
            with self._changing():
                self.training = None

    def _untrained(self) -> Syllabus | None:
        if self.stopped or self._closed:
            return None
        work = self._project.work
        waiting = (e for e in work.syllabi.values() if self._is_untrained(e))
        wanted = (e for e in waiting if any(self._is_wanted(e, place) for place in work.places()))
        return max(wanted, key=_last_lesson, default=None)

    def _is_untrained(self, syllabus: Syllabus) -> bool:
        return bool(syllabus.shape.backbone) and not self._teacher.is_current(syllabus)

    def _watch_training(self, syllabus: Syllabus, activity: Activity) -> None:
        with self._project.changed:
            now = self._project.work.syllabi.get(syllabus.shape.id)
            if self._closed or self.stopped or not (now and self._leads_to(now, syllabus)):
                raise _Superseded
            if _is_news(activity, self.training):
                self.training = activity
                self._project.announce()

    def _leads_to(self, now: Syllabus, begun: Syllabus) -> bool:
        """Whether training for `begun` is still of use.

        New marks wait for it, or quick ones would keep it from ever ending. A mark that is taken
        back spoils only a correction, since the first model is made from the examples alone.
        """
        if (now.base, now.examples) != (begun.base, begun.examples):
            return False
        withdrawn = {each.id for each in begun.lessons} - {each.id for each in now.lessons}
        return not (withdrawn and self._teacher.kept(now))

    def _prepare(self, chores: Iterator[bool]) -> bool:
        """Do the next, and say whether there was one."""
        with self._changing():
            self.preparing = True
        try:
            return next(chores, False)
        except Exception:  # a real search will fail likewise, and say so in the page
            _log.exception("partwise: preparing the search failed")
            return False
        finally:
            with self._changing():
                self.preparing = False

    def _has_work(self, view: View | None) -> bool:
        return self._closed or self._view != view or self._next() is not None

    def _load(self, place: Place) -> None:
        """So that a first search need not wait. What fails here is reported when it is searched."""
        self._loaded = place
        with suppress(Exception):
            page = self._drawings.page(place)
            page.load()
            page.tags([])

    def _next(self) -> Job | None:
        if self.stopped or self._closed or self._interludes:
            return None
        work, view = self._project.work, self._view
        ready = (each for each in work.syllabi.values() if not self._is_untrained(each))
        newest_first = sorted(ready, key=_last_lesson, reverse=True)
        places = work.places()
        first = places.index(view.place) if view and view.place in places else 0
        for place in (*places[first:], *places[:first]):
            stale = [each for each in newest_first if self._is_wanted(each, place)]
            glancing = view and view.place == place and 0 < view.share < VIEW_SHARE
            for glance in (True, False) if glancing else (False,):
                # A backbone searches the whole page, whatever the region.
                for syllabus in (each for each in stale if not (glance and each.shape.backbone)):
                    job = Job(syllabus.shape.id, syllabus.version, place, glance)
                    if not (self._teacher.is_current(syllabus) or (glance and is_new(syllabus))):
                        return Job(job.class_id, job.version)
                    if job not in self._glanced:
                        return job
        return None

    def _is_wanted(self, syllabus: Syllabus, place: Place) -> bool:
        key = syllabus.shape.id, syllabus.version
        search = self._project.searches.get(place, {}).get(syllabus.shape.id)
        if search and search.version == syllabus.version:
            return False
        return Job(*key) not in self.failures and Job(*key, place) not in self.failures

    def _attempt(self, job: Job) -> None:
        with self._changing():
            if self._next() != job:
                return
            syllabus = self._project.work.syllabi[job.class_id]
            region = self._view.box if job.glance and self._view else None
            self.activity = Activity(job, 0)
        model = None
        with self._doing(job, self._watch, blamed=Job(job.class_id, job.version)):
            model = (self._teacher.at_once if job.glance else self._teacher.taught)(syllabus)
        if model and job.place:
            with self._doing(job, self._watch, blamed=job._replace(glance=False)):
                self._search(job, job.place, model, region)
        with self._changing():
            self.activity = None

    @contextmanager
    def _doing(self, job: Job, watch: Callable[[Activity], None], blamed: Job) -> Iterator[None]:
        """Whatever is raised ends the block alone. A failure is recorded as that of `blamed`."""

        def watcher(step: str, done: int, total: int) -> None:
            watch(Activity(job, done / max(total, 1), step, time.monotonic()))

        failure = None
        try:
            with partwise.watching(watcher):
                yield
        except _Superseded:
            pass
        except PartwiseError as error:
            failure = str(error)
        except MemoryError:
            failure = "there is not enough memory"
        except Exception as error:  # the other pages and classes go on
            _log.exception("partwise: a search failed")
            failure = f"the search failed, through a fault in partwise ({error!r})"
        if failure:
            with self._changing():
                self.failures[blamed] = printable(failure)

    def _search(self, job: Job, place: Place, model: partwise.Model, region: Box | None) -> None:
        page = self._drawings.page(place)
        # A view that changes from now on does not start this page again.
        self._glanced = {each for each in self._glanced if each.place == place}
        if not job.glance:
            self._glanced.add(job._replace(glance=True))
        found = model.detect(page, threshold=FLOOR, region=region)
        matches = tuple(map(Match.of, found, page.tags(found.xyxy)))
        if region is None:
            self._project.keep_search(place, job.class_id, Search(job.version, matches))
            self._glanced.discard(job._replace(glance=True))
            return
        earlier = self._project.searches.get(place, {}).get(job.class_id, Search("", ()))
        others = (each for each in earlier.matches if not _is_in(region, each))
        self._project.keep_search(place, job.class_id, Search("", (*matches, *others)))
        self._glanced.add(job)

    def _watch(self, activity: Activity) -> None:
        job = activity.job
        with self._project.changed:
            # Teaching is finished, or quick marks would keep a slow class from ever learning.
            wanted = job.place is None and job.class_id in self._project.work.classes
            if self._closed or self.stopped or not (wanted or self._next() == job):
                raise _Superseded
            if _is_news(activity, self.activity):
                self.activity = activity
                self._project.announce()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._project.changed:
            yield
            self._project.announce()


def _is_news(activity: Activity, announced: Activity | None) -> bool:
    if not announced or activity.time > announced.time + PULSE:
        return True
    # A step of training may be long, and must not pass under the title of the one before.
    return activity.job.place is None and activity.step != announced.step


def _last_lesson(syllabus: Syllabus) -> int:
    ids = (each[-1].id for each in (syllabus.examples, syllabus.lessons) if each)
    return max(ids, default=syllabus.shape.id)


def _is_in(box: Box, match: Match) -> bool:
    x, y = match.centre
    return box[0] <= x < box[2] and box[1] <= y < box[3]
