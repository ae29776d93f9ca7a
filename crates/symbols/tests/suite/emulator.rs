//! Single-stepping a program of another architecture, through qemu-user's debugger socket.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use corescope_symbols::Arch;

use crate::snapshot::{Snapshot, open_mapped, parse};

/// The prefix of the cross tools, and the emulator.
pub fn tools(arch: Arch) -> (&'static str, &'static str) {
    match arch {
        Arch::X86_64 => ("x86_64-linux-gnu", "env"),
        Arch::X86 => ("i686-linux-gnu", "qemu-i386"),
        Arch::Aarch64 => ("aarch64-linux-gnu", "qemu-aarch64"),
        Arch::Arm => ("arm-linux-gnueabihf", "qemu-arm"),
        Arch::Riscv64 => ("riscv64-linux-gnu", "qemu-riscv64"),
        Arch::S390x => ("s390x-linux-gnu", "qemu-s390x"),
    }
}

struct Emulator {
    arch: Arch,
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Drop for Emulator {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Stop {
    /// In perf's order.
    registers: Vec<u64>,
    pc: u64,
    sp: u64,
    link: u64,
}

fn bytes(hex: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

impl Emulator {
    fn start(arch: Arch, program: &Path, output: File) -> Emulator {
        let path = program.with_extension("socket");
        let mut command = Command::new(tools(arch).1);
        let mut child = command
            .arg("-g")
            .arg(&path)
            .arg(program)
            .stdout(output)
            .spawn()
            .unwrap();
        let socket = loop {
            if let Ok(socket) = UnixStream::connect(&path) {
                break socket;
            }
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(5));
        };
        let mut emulator = Emulator {
            arch,
            child,
            socket: BufReader::new(socket),
        };
        // Registers are only given one by one to a debugger that has asked for their list.
        emulator.ask("qXfer:features:read:target.xml:0,1");
        emulator
    }

    fn ask(&mut self, request: &str) -> String {
        let sum = request.bytes().fold(0, u8::wrapping_add);
        let packet = format!("+${request}#{sum:02x}");
        self.socket.get_mut().write_all(packet.as_bytes()).unwrap();
        let mut reply = Vec::new();
        self.socket.skip_until(b'$').unwrap();
        self.socket.read_until(b'#', &mut reply).unwrap();
        self.socket.read_exact(&mut [0; 2]).unwrap();
        reply.pop();
        String::from_utf8(reply).unwrap()
    }

    fn words(&mut self, request: &str) -> Vec<u64> {
        let bytes = bytes(&self.ask(request));
        match self.arch {
            Arch::Arm => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&it| u32::from_le_bytes(it).into())
                .collect(),
            Arch::S390x => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&it| u64::from_be_bytes(it))
                .collect(),
            _ => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&it| u64::from_le_bytes(it))
                .collect(),
        }
    }

    fn resume(&mut self, request: &str) -> Stop {
        let reply = self.ask(request);
        assert!(reply.starts_with("T05"), "{reply}");
        let all = self.words("g");
        let (registers, [pc, sp, link]) = match self.arch {
            Arch::Aarch64 => (all[..33].to_vec(), [32, 31, 30]),
            Arch::Arm => (all[..16].to_vec(), [15, 13, 14]),
            Arch::Riscv64 => ([&all[32..33], &all[1..32]].concat(), [0, 2, 1]),
            Arch::S390x => {
                let floating = (35..51).map(|number| self.words(&format!("p{number:x}"))[0]);
                (
                    [&all[2..18], &floating.collect::<Vec<_>>(), &all[..2]].concat(),
                    [33, 15, 14],
                )
            }
            Arch::X86_64 | Arch::X86 => unreachable!("stepper.c steps these"),
        };
        Stop {
            pc: registers[pc],
            sp: registers[sp],
            link: registers[link] & !1,
            registers,
        }
    }

    fn read(&mut self, from: u64, to: u64) -> Vec<u8> {
        const PIECE: u64 = 2048;
        let piece = |at: u64| bytes(&self.ask(&format!("m{at:x},{:x}", PIECE.min(to - at))));
        (from..to).step_by(PIECE as usize).flat_map(piece).collect()
    }
}

/// Steps through one call of the function at `address`, in a program that has printed its
/// mappings by then. Each snapshot's truth ends with that function's caller.
pub fn step_through(arch: Arch, program: &Path, address: u64) -> Vec<Snapshot> {
    let output = program.with_extension("maps");
    let mut emulator = Emulator::start(arch, program, File::create(&output).unwrap());
    emulator.ask(&format!("Z0,{address:x},2"));
    let mut now = emulator.resume("c");
    emulator.ask(&format!("z0,{address:x},2"));
    let maps = std::fs::read_to_string(output).unwrap() + "stack 0\n";
    let maps = parse(maps.as_bytes(), open_mapped).remove(0).maps;
    // Room for the frames of `main` and the C library. The environment lies above them.
    let top = now.sp + 1024;

    let mut callers = vec![(now.link, now.sp)];
    let (mut snapshots, mut seen) = (Vec::new(), HashSet::new());
    while let Some(&(return_address, caller_sp)) = callers.last() {
        if seen.insert((now.pc, callers.len())) {
            let returns = callers.iter().rev().map(|caller| caller.0 - 1);
            snapshots.push(Snapshot {
                maps: maps.clone(),
                registers: now.registers.clone(),
                truth: [now.pc].into_iter().chain(returns).collect(),
                chain: Vec::new(),
                stack: emulator.read(now.sp, top),
            });
        }
        let before = std::mem::replace(&mut now, emulator.resume("s")).pc;
        if matches!(now.link.wrapping_sub(before), 2 | 4 | 6)
            && !(before..=now.link).contains(&now.pc)
        {
            callers.push((now.link, now.sp));
        } else if now.pc == return_address && now.sp >= caller_sp {
            callers.pop();
        }
    }
    snapshots
}
