"""Raises the process's limit on open files, as far as the system allows."""

import resource


class OpenFiles:
    """Each call in flight needs a descriptor, and many systems start a process with only 1,024."""

    SPARE = 200

    def __init__(self) -> None:
        self._granted = 0

    def grant(self, wanted: int) -> int:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        needed = self._granted + wanted + self.SPARE
        if soft != resource.RLIM_INFINITY and soft < needed:
            soft = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
            try:
                resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
            except (ValueError, OSError):
                soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            wanted = min(wanted, max(8, soft - self.SPARE - self._granted))
        self._granted += wanted
        return wanted
