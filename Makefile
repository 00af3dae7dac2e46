# SPDX-License-Identifier: GPL-2.0

define HELP
make run       Build, boot, and carry Redis over SMC-R through the Rust layer
                 DEVICE=rxe|hns_roce   Soft-RoCE, or the real hns driver on
                               our model of its adapter
                 LINKS=1|2     links between the two ends
make test      Lints and tests
                 FULL=1        each suite's long parts too
                 ONLY=...      suites: source logic verbs traffic connect stalls
                               close failover faults devices hns sanitizers
                               interop programs tool patches lab; or their parts,
                               such as lint or close/c, which testing.rst lists
                 JOBS=N        parts at a time (one a core, up to 4)
                 SEED=S        for the timing of stalls and faults (1)
make vm        A shell in a guest that is wired for SMC-R
                 CMD='...'     run this instead, and fail if it does
                 WR=rust|c     the work-request layer (also for make run)
                 WR=stock      net/smc without any patch of ours
                 FLAVOUR=fast|debug|kcsan|checked|rt
                 LINKS=1|2     links between the namespaces; 0 for no wiring
                 DEVICE=...    rxe, hns_roce, or a profile of the test device:
                               hns-hip09 hns-hip08 mana usnic mlx5 one-sge
                               bnxt_re irdma mana-rc mlx4;
                               or for SMC-D, dibs-lo dibs-lo-copy
                 SMCR=2|1      the SMC-R version; rxe has only 2
                 SWIOTLB=1     bounce all DMA
                 IOMMU=1       put hns_roce behind an IOMMU
                 CPUS=N        1 to 8 (2)
                 MEMORY=MB     (2048)
                 ICOUNT=1      the guest's clock counts instructions
                 SHARE=DIR     a directory for the guest to see at /share
                 TIMEOUT=S     when a guest counts as hung (900)
make soak      Traffic and faults in a random order
                 MINUTES=N     (10)
                 SEED=S        to repeat an order (a random one)
                 FLAVOUR=debug|fast|kcsan
                 CPUS=N        2 to 8 (2)
                 DEVICE=hns_roce   that alone, not rxe and the test device
make bench     The Rust layer beside the C layer, as shipped and tuned, and TCP
                 QUICK=1       a few workloads, once, in under five minutes
                 ONLY=...      workloads, such as echo-64,redis-get-50
                 DEVICE=...    some of: hns_roce smp rxe busy (all)
                 FLAVOUR=fast|checked   checked has Debian's Rust options
                 CLOCK=...     icount, wall, or both (the default)
                 ROUNDS=N      runs of each build (3)
                 CPUS=N        (1)
                 OUT=DIR       where bench.json and bench.svg go (the cache)
make drivers   Build ten real adapters' drivers, and load them in a guest
make cross     Compile the layer for other architectures
                 ONLY=...      some of: arm64 s390
make apply KDIR=DIR      Put the layer into your own Linux 7.3 tree
                 O=DIR         its build directory, whose .config is then checked
make checkconfig KDIR=DIR [O=DIR]
                         Fail, and say what to change, unless it builds the layer
make unapply KDIR=DIR    Take it out again
make deb       Debian packages of the tool, and of a kernel for QEMU
                 CONFIG=FILE   a kernel for real machines, from this configuration
make edit      A git tree of the kernel in OUT/linux, with a commit for each patch
make refresh   Write that tree's commits back to patches/
make series    The kernel's part as series of patches, for git am or for posting
make dist      A tarball of the last commit
                 OUT=DIR       where deb, edit, series and dist write (out)
make test-deb        Boot Debian on the packages, and carry SMC-R; takes CONFIG
make test-builtin    The same with SMC=y
make test-distro     Build Debian's cloud kernel with the layer, boot Debian on it,
                     and test traffic, systemd units and BPF (slow, at first)
                 CMD, TIMEOUT  as for make vm; SHARE=DIR is copied to /share
make htmldocs        The manual, by the kernel's Sphinx
make rustdoc         The reference of kernel::ib
make rust-analyzer   A rust-project.json for this checkout

Those that build install what is missing, and also take:
  KDIR=DIR               build from a copy of this source, not from Debian's
  ACCEL=auto|kvm|tcg     how QEMU runs the CPU, where there is a guest
  SMC_WR_CACHE=DIR       where builds are kept (~/.cache/smc-wr)
endef

OPTIONS := ACCEL CLOCK CMD CPUS DEVICE FLAVOUR ICOUNT JOBS KDIR LINKS MEMORY ONLY ROUNDS SHARE \
	SMCR SWIOTLB TIMEOUT WR
OPTIONS += CONFIG FULL IOMMU MINUTES O OUT QUICK SEED

# Hand each value over as it was typed: make would expand a "$" in an export.
$(foreach name,$(OPTIONS),$(eval export LAB_$(name) := $$(value $(name))))
unexport $(OPTIONS)
MAKEOVERRIDES :=
export LAB_GIVEN := $(foreach name,$(.VARIABLES),$(if $(findstring command,$(origin $(name))),$(name)))

PYTHON := /usr/bin/python3
export PYTHONPATH := $(CURDIR)/tools
export PYTHONDONTWRITEBYTECODE := 1

PACKAGING := checkconfig deb edit refresh series dist test-deb test-builtin test-distro \
	htmldocs rustdoc rust-analyzer

.PHONY: help run test vm soak bench drivers cross apply unapply $(PACKAGING)
.NOTPARALLEL:

help:
	@:$(info $(HELP))

run test vm soak drivers cross apply unapply $(PACKAGING): | $(PYTHON)
	@exec $(PYTHON) -m lab $@

bench: | $(PYTHON)
	@exec $(PYTHON) -m bench

$(PYTHON):
	@echo "smc-wr: Installing Debian packages: python3" >&2
	@sudo=; [ "$$(id -u)" = 0 ] || sudo=sudo; $$sudo apt-get -q update; \
	$$sudo env DEBIAN_FRONTEND=noninteractive apt-get -q install -y python3 || { \
		echo "error: python3 is missing, and could not be installed" >&2; \
		echo "remedy: run as root: apt-get install python3" >&2; exit 1; }
