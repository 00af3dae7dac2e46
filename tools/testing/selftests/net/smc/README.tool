SPDX-License-Identifier: GPL-2.0

Tests of the smc-wr tool
========================

The smc_tool_*.sh scripts test what an operator uses, and need smc-wr on the
path. The first also needs Redis, and the others the Rust layer and the test
device.

  smc_tool_commands.sh  setup, doctor and run; either layer, and none
  smc_tool_monitor.sh   stat, top and steer against smc_ctl; namespaces
  smc_tool_trace.sh     each tracepoint against its counter; needs perf
  smc_tool_services.sh  signals, --exec, the configuration file, and drop-ins
                        with a stand-in for systemctl; writes under /etc
  smc_tool_conns.sh     conns, probe, and the host's metrics
  smc_tool_drain.sh     drain and undo under open connections
  smc_tool_advice.sh    each cause of a fallback, and its remedy as printed
  smc_tool_peers.sh     peers, and short connections in run, doctor and probe
  smc_tool_networks.sh  a narrow path, VLANs, bonds and IPv6
  smc_tool_boxes.sh     containers; needs macvlan, ipvlan and user namespaces

Their ordinary TCP programs are smc_steps and smc_traffic, told to use TCP.
smc_steps_asan is built with AddressSanitizer.
