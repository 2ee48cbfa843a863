"""The unmodified recorder on the mock kernel. Stock perf must find the trace that was served.

tests/kernel has the recorder on real kernels. This has only what those cannot show: older and newer
kernels, hybrid CPUs, and code of the kernel and its modules that lies where a test wants it.
"""

from mock_kernel import abi, sysfs
from mock_kernel.case import PROGRAM, MockCase
from ptgen import image, packets

PEBS_PAIR = "{intel_pt//u,cycles/aux-output,period=7/upp,mem-loads/aux-output,period=9/upp}"


class OtherKernels(MockCase):
    def test_kernel_without_hw_id(self):
        message = self.refusal("-e", PEBS_PAIR, version=(5, 15))
        self.assertIn("only one aux-output event", message)
        self.assertIn("AUX_OUTPUT_HW_ID", message)

        thread = self.start_program("-d", "-e", "{intel_pt/branch=0/,cycles/aux-output/ppp}",
                                    "-c", "100", kernel={"version": (5, 15)})
        basic = {0: self.image.labels["slow"], 1: 1, 2: self.kernel.time}
        self.run_code(thread, extra=packets.block("basic", basic)
                      + packets.block("memory", {0: 0x1110}) + packets.bep())
        self.finish()
        self.assertEqual(self.script("--itrace=o", "-F", "event,addr"),
                         [["cycles/aux-output/ppp:", "1110"]])

    def test_kernel_without_identifier(self):
        events = ["cycles/time=0,period=5/u", "instructions:u"]
        self.start("-e", ",".join(events), kernel={"version": (3, 10)})
        common = abi.IP | abi.TID | abi.TIME | abi.ID
        self.assertEqual([attr.sample_type for attr in self.kernel.attrs[:2]],
                         [common, common | abi.PERIOD])
        thread = self.execute_command()
        with self.kernel.lock:
            for ip in range(1, 9):
                self.kernel.sample(thread._replace(cpu=ip // 5), ip,
                                   lambda attr: attr.config == ip % 2)
        self.finish()
        self.assertEqual(sorted(self.script("-F", "event,ip"), key=lambda row: row[1]),
                         [[f"{events[ip % 2]}:", str(ip)] for ip in range(1, 9)])

    def test_an_old_kernels_refusal_names_its_cause_and_cure(self):
        self.assertIn("Linux 5.5", self.refusal(
            "-e", "{intel_pt//u,cycles/aux-sample-size=4096/u}", version=(5, 4)))
        self.assertRegex(self.refusal(version=(4, 2)), "context switches.*--per-thread")

    def test_aux_action_leaves_a_file_that_perf_reads(self):
        thread = self.start_program(
            "-e", "intel_pt/aux-action=start-paused/u,cycles/aux-action=resume/u",
            kernel={"version": (6, 13)})
        self.assertEqual([attr.aux_action for attr in self.kernel.attrs[:2]], [1, 4])
        served = self.run_code(thread)
        self.finish()
        self.assert_same_run(self.decoded(), served)


class HybridCpus(MockCase):
    def test_hybrid_events_open_on_their_own_cores(self):
        self.use_pmus(cpus="0-2", cpu_core=sysfs.core_pmu(4, cpus="0-1"),
                      cpu_atom=sysfs.core_pmu(10, cpus="2"))
        self.start("-e", "{cycles,instructions}:u")
        opened = [(event.cpu, event.attr.config, event.leader and event.leader.attr.config)
                  for event in self.kernel.events.values() if event.attr.type == abi.TYPE_HARDWARE]
        self.finish()
        self.assertEqual(opened, [row for cpu, pmu in enumerate((4 << 32, 4 << 32, 10 << 32))
                                  for row in ((cpu, pmu, None), (cpu, pmu | 1, pmu))])

    def test_a_threads_group_cannot_be_of_both_kinds_of_core(self):
        self.use_pmus(cpus="0-2", intel_pt=sysfs.pt_pmu(), cpu_core=sysfs.core_pmu(4, cpus="0-1"),
                      cpu_atom=sysfs.core_pmu(10, cpus="2"))
        self.assertIn("leave out --per-thread",
                      self.refusal("--per-thread", "--aux-sample", "-e", "{intel_pt//u,cycles:u}"))


class KernelCode(MockCase):
    def test_kcore(self):
        self.image = image.build(self.dir / "vmlinux", PROGRAM, 0xffffffff81000000)
        image.write_kcore(self.proc, self.image)
        self.image.path.unlink()
        for _ in range(3):
            self.start("--kcore", "-e", "intel_pt//k", "--per-thread")
            served = self.run_code(self.execute_command())
            self.finish()
        self.assert_same_run(self.decoded(), served)
        self.assertTrue((self.dir / "perf.data.old/kcore_dir/kcore").exists())
        self.assert_script_matches_perf("--itrace=be")

    def test_a_module_ends_where_the_next_begins(self):
        image.write_kcore(self.proc, image.build(self.dir / "vmlinux", PROGRAM, 0xffffffff81000000))
        (self.proc / "modules").write_text("second 8192 0 - Live 0xffffffffc0001000\n"
                                           "first 20480 0 - Live 0xffffffffc0000000\n")
        self.start("-e", "intel_pt//k", "--per-thread")
        self.finish()
        self.assertRegex(self.ptscope("script", "--show-mmap-events").stdout,
                         rb"c0000000\(0x1000\).*first.*\n.*c0001000\(0x2000\).*second")
