"""`make test` reads the files of deploy/. `make test-packages` runs the tests in installed/."""

import os

collect_ignore = [] if os.environ.get("FERRY_TEST_PACKAGES") else ["installed"]
