# `make packages` fills dist/packages/, and `make test-packages` tries them on a clean system.

PACKAGE_AGENTS ?= x86-64 aarch64 armv7
PACK := sh deploy/debian/build.sh dist/packages
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: packages host-packages agent-package test-packages packing-tools

packages: host-packages
	for arch in $(PACKAGE_AGENTS); do $(MAKE) agent-package ARCH=$$arch || exit; done

host-packages: configure packing-tools
	cmake --build build -j $(JOBS) --target ferry ferry-server
	@$(PACK) "$$(dpkg --print-architecture)" build/bin/ferry
	@$(PACK) "$$(dpkg --print-architecture)" build/bin/ferry-server

agent-package: agent packing-tools
	@$(PACK) $(DEBIAN_$(ARCH)) "$(DIST)/ferry-agent" $(AGENT_LIBRARIES) libzip-dev

packing-tools: build-packages
	@sh cmake/install_packages.sh debhelper patchelf

test-packages: packages
	@sh cmake/install_packages.sh bubblewrap buildah debootstrap docker-compose lintian systemd-container
	PATH="$$PATH:/usr/sbin"; $(AS_ROOT) env FERRY_TEST_PACKAGES=1 PYTHONDONTWRITEBYTECODE=1 $(IN_BUILD) \
	  "$(VENV)/bin/python" -m pytest -p no:cacheprovider tests/deploy/installed
