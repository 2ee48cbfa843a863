"""Fetches one of Debian's kernels, builds the test module for it, and boots it under QEMU."""

import base64
import gzip
import io
import re
import shutil
import socket
import subprocess
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATIENCE = 180  # seconds


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def dependencies(package):
    listed = subprocess.run(["apt-cache", "depends", package], capture_output=True, text=True)
    return re.findall(r"Depends: (linux-(?:image|headers|kbuild|binary|modules)\S+)", listed.stdout)


def find_packages(version):
    """The image of the newest kernel of a version such as 6.1, and what a module is built with."""
    for meta in "linux-image-cloud-amd64", f"linux-image-{version}-cloud-amd64":
        for image in dependencies(meta):
            if image.startswith(f"linux-image-{version}."):
                headers = image.replace("-image-", "-headers-")
                return {image, headers, *dependencies(headers)} - {f"{image}-unsigned"}
    raise SystemExit(f"apt has no cloud kernel of version {version}")


def unpack_kernel(version, folder):
    """The packages are not installed, since that would change how this machine boots."""
    if folder.exists():
        return
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    output_of("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root",
              *find_packages(version), cwd=partial)
    for package in partial.glob("*.deb"):
        output_of("dpkg", "-x", package, partial)
        package.unlink()
    partial.rename(folder)


def build_module(kernel, folder):
    headers, = kernel.glob("usr/src/*-cloud-amd64")
    common, = kernel.glob("usr/src/*-common")
    # Debian's makefile names the common headers by the path at which they would be installed.
    makefile = headers / "Makefile"
    makefile.write_text(re.sub(r"\S*/usr/src/", f"{kernel}/usr/src/", makefile.read_text()))
    shutil.copytree(HERE / "module", folder, dirs_exist_ok=True)
    output_of("make", "-s", "-C", headers, f"M={folder}", f"srctree={common}", "KCFLAGS=-Werror",
              "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    return folder / "test_pmus.ko"


def install(program, root, name):
    """Copies a program into the guest's /bin, and its libraries to their own paths."""
    shutil.copy(program, root / "bin" / name)
    listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    for library in map(Path, re.findall(r"(/\S+) \(0x", listed)):
        copy = root / library.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


def build_root(root, module, ptscope):
    shutil.rmtree(root, ignore_errors=True)
    for name in "bin", "dev", "etc", "proc", "sys", "tmp":
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("user:x:1000:1000::/tmp/run:/bin/sh\n")
    shutil.copy(HERE / "init", root)
    shutil.copy(module, root)
    install(shutil.which("busybox"), root, "busybox")
    install(shutil.which("perf"), root, "perf")
    install(ptscope, root, "ptscope")
    output_of("strip", "-g", root / "bin/ptscope")
    output_of("gcc", "-O2", "-static", "-pthread", "-D_GNU_SOURCE", "-Wl,-z,separate-code",
              HERE / "workload.c", "-o", root / "bin/workload")
    output_of("gcc", "-DLIBRARY", "-shared", "-fPIC", HERE / "caller.c", "-o", root / "bin/lib.so")
    output_of("gcc", "-pie", "-fPIE", HERE / "caller.c", f"-L{root}/bin", "-l:lib.so",
              "-Wl,-rpath,/bin", "-o", root / "bin/caller")


class Guest:
    """A machine of two CPUs, with no KVM, no disk and no network. `root` is a copy of its files."""

    def __init__(self, version, folder, ptscope):
        kernel = folder / "kernel"
        self.root = folder / "root"
        self.console = folder / "console.log"
        unpack_kernel(version, kernel)
        build_root(self.root, build_module(kernel, folder / "module"), ptscope)
        names = "".join(f"{path.relative_to(self.root)}\n" for path in sorted(self.root.rglob("*")))
        with open(folder / "initramfs", "wb") as archive:
            subprocess.run(["busybox", "cpio", "-o", "-H", "newc", "-R", "0:0"], cwd=self.root,
                           input=names.encode(), stdout=archive, stderr=subprocess.DEVNULL,
                           check=True)
        image, = kernel.glob("boot/vmlinuz-*")
        ours, theirs = socket.socketpair()
        # With a thread for each CPU, QEMU can run a stale translation of code that the kernel has
        # patched, and the kernel then dies of a breakpoint that is no longer there.
        with theirs:
            self._qemu = subprocess.Popen(
                ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-nic", "none",
                 "-no-reboot", "-accel", "tcg,thread=single", "-smp", "2", "-m", "640",
                 "-cpu", "max,vendor=GenuineIntel,family=6,model=106,la57=off",
                 "-kernel", image, "-initrd", folder / "initramfs",
                 "-append", "console=ttyS0 quiet panic=-1 tsc=reliable mitigations=off",
                 "-serial", f"file:{self.console}",
                 "-chardev", f"socket,id=scripts,fd={theirs.fileno()}",
                 "-serial", "chardev:scripts"],
                stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        ours.settimeout(PATIENCE)
        self._port = ours.makefile("rwb")
        ours.close()
        self._read_line()

    def _read_line(self):
        try:
            line = self._port.readline()
        except OSError:
            line = b""
        if not line:
            self.close()
            raise RuntimeError(f"the guest does not answer:\n{self.console.read_text()}")
        return line

    def run(self, script, folder):
        """Runs a shell script in an empty folder, and unpacks its files into `folder`."""
        self._port.write(base64.b64encode(script.encode()) + b"\n")
        self._port.flush()
        # tarfile would not look at the checksum.
        answer = gzip.decompress(self._port.read(int(self._read_line())))
        with tarfile.open(fileobj=io.BytesIO(answer)) as archive:
            for member in archive:
                if member.isfile():
                    path = folder / member.name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(archive.extractfile(member).read())

    def close(self):
        self._qemu.kill()
        self._qemu.wait()
