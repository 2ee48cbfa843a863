"""Writes trees of PMUs for SYSFS_PATH, and of tracepoints for TRACEFS_PATH. All are made up."""

from ptgen import tracepoint

from .abi import TYPE_PT

PT_FORMAT = {"pt": "0", "cyc": "1", "pwr_evt": "4", "fup_on_ptw": "5", "mtc": "9", "tsc": "10",
             "noretcomp": "11", "ptw": "12", "branch": "13", "mtc_period": "14-17",
             "cyc_thresh": "19-22", "psb_period": "24-27", "event": "31", "notnt": "55"}
PT_CAPS = {"mtc": 1, "mtc_periods": 0x249, "psb_cyc": 1, "psb_periods": 0x3f,
           "cycle_thresholds": 0x3fff, "ptwrite": 1, "power_event_trace": 1, "event_trace": 1,
           "tnt_disable": 1, "ip_filtering": 1, "num_address_ranges": 2, "topa_multiple_entries": 1}
CORE_FORMAT = {"event": "config:0-7", "umask": "config:8-15", "edge": "config:18",
               "inv": "config:23", "cmask": "config:24-31", "ldlat": "config1:0-15",
               "split": "config2:0-3,32-35"}
CORE_EVENTS = {"cpu-cycles": "event=0x3c", "instructions": "event=0xc0",
               "mem-loads": "event=0xcd,umask=0x1,ldlat=3", "mem-stores": "event=0xd0,umask=0x82",
               "slow": "event=0x11,period=5003"}
TRACEPOINTS = {"sched:sched_switch": 300, "sched:sched_wakeup": 301, "irq:softirq_entry": 302}


def write_files(folder, files):
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n")


def pt_pmu(**caps):
    return {"type": TYPE_PT, "tsc_art_ratio": "150:2", "max_nonturbo_ratio": 18,
            "nr_addr_filters": 2,
            **{f"format/{name}": f"config:{bits}" for name, bits in PT_FORMAT.items()},
            **{f"caps/{name}": f"{value:x}" for name, value in {**PT_CAPS, **caps}.items()}}


def core_pmu(number=4, aliases=None, **files):
    aliases = {**CORE_EVENTS, **(aliases or {})}
    return {"type": number, **files,
            **{f"format/{name}": bits for name, bits in CORE_FORMAT.items()},
            **{f"events/{name}": terms for name, terms in aliases.items()}}


def write_sysfs(root, cpus="0-1", **pmus):
    """Each keyword is a PMU's name, and its value the PMU's files."""
    pmus = {"software": {"type": 1}, "tracepoint": {"type": 2}, "breakpoint": {"type": 5}, **pmus}
    for name, files in pmus.items():
        write_files(root / "bus/event_source/devices" / name, files)
    (root / "devices").mkdir()
    for name in pmus:
        (root / "devices" / name).symlink_to(f"../bus/event_source/devices/{name}")
    write_files(root / "devices/system/cpu", dict.fromkeys(("online", "present", "possible"), cpus))
    return root


def write_tracefs(root):
    files = {"events/header_page": tracepoint.describe(tracepoint.PAGE_HEADER),
             "events/header_event": "", "printk_formats": "", "saved_cmdlines": ""}
    for full_name, number in TRACEPOINTS.items():
        system, name = full_name.split(":")
        files[f"events/{system}/{name}/id"] = number
        files[f"events/{system}/{name}/format"] = (
            f"name: {name}\nID: {number}\nformat:\n{tracepoint.describe(tracepoint.COMMON)}\n\n"
            'print fmt: "none"')
    write_files(root, files)
    return root
