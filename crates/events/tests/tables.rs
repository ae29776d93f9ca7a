//! Vendors' event names, in both spellings.

use corescope_events::{Catalog, CpuId, Event, MODELS, Model, Precision};

fn cpu(name: &str) -> Catalog {
    Catalog::of_cpu(CpuId::parse(name).unwrap())
}

fn event(catalog: &Catalog, text: &str) -> Event {
    let groups = catalog.parse(text);
    let mut groups = groups.unwrap_or_else(|error| panic!("{error}"));
    groups.remove(0).events.remove(0)
}

fn configs(event: &Event) -> [u64; 2] {
    let [config, config1, ..] = event.encoding().unwrap().config;
    [config, config1]
}

#[test]
fn a_cpu_is_named_in_any_ordinary_way() {
    for (text, model) in [
        ("GenuineIntel-6-17", "core2"),
        (" genuineintel-6-55-4\r\n", "skylakex"),
        ("GenuineIntel-6-55-7", "cascadelakex"),
        ("GenuineIntel,6,143,8", "sapphirerapids"),
        ("AuthenticAMD-25-21-0", "amdzen3"),
        ("AuthenticAMD-25-61", "amdzen4"),
        ("AuthenticAMD-26-2F", "amdzen5"),
        ("AuthenticAMD-26-30", "amdzen6"),
        ("AuthenticAMD-26-44", "amdzen5"),
        ("AuthenticAMD-26-50", "amdzen6"),
        ("AuthenticAMD-26-7F", "amdzen5"),
        ("AuthenticAMD-26-80", "amdzen6"),
        ("GenuineIntel,18,3,0", "novalake"),
        ("Arrow Lake H", "arrowlake-h"),
        ("0x00000000413fd0c1", "neoverse-n1"),
        ("Intel Core 2", "core2"),
        ("core", "core2"),
        ("Sapphire_Rapids", "sapphirerapids"),
        ("Raptor Lake", "alderlake"),
        ("Zen 4", "amdzen4"),
        ("icx", "icelakex"),
        ("Cortex-A72", "cortex-a72"),
    ] {
        let id = CpuId::parse(text).unwrap();
        assert_eq!(Model::of(&id).unwrap().name, model, "{text}");
        assert_eq!(CpuId::parse(&id.to_string()).unwrap(), id);
    }
    for model in MODELS {
        assert!(
            model
                .ids()
                .all(|id| Model::of(&id).unwrap().name == model.name)
        );
        assert_eq!(Model::named(model.name).unwrap().name, model.name);
    }
    let error = CpuId::parse("skylkae").unwrap_err().to_string();
    assert!(error.contains("did you mean 'skylake'"), "{error}");
}

#[test]
fn an_unknown_cpu_has_no_other_cpus_names() {
    for id in [
        "GenuineIntel-6-1",
        "GenuineIntel-18-2",
        "GenuineIntel-18-8F",
        "GenuineIntel-19-3",
        "AuthenticAMD-27-0",
        "HygonGenuine-23-1",
        "0x410fd840",
    ] {
        assert!(Model::of(&CpuId::parse(id).unwrap()).is_none(), "{id}");
        for name in ["inst_retired.any", "ex_ret_ops", "l1d_cache_refill"] {
            assert!(cpu(id).parse(name).is_err(), "{id} {name}");
        }
    }
}

#[test]
fn names_that_linux_dropped_still_work() {
    for (name, text, expected) in [
        ("zen5", "ls_any_fills_from_sys.all_dram_io", [0x4844, 0]),
        (
            "lunarlake",
            "mem_uops_retired.load_latency_gt_2048",
            [0x5d0, 2048],
        ),
        ("cortex-a510", "pmu_ovfs", [0x400d, 0]),
    ] {
        assert_eq!(configs(&event(&cpu(name), text)), expected, "{name}");
    }
}

#[test]
fn the_second_unit_mask_and_eq_lie_above_bit_32() {
    for (text, config) in [
        ("cpu_core/mem_load_retired.l1_hit/", 0x100_0000_01d1),
        ("cpu_core/mem_load_retired.l1_hit_l1/", 0x100_0000_00d1),
        ("cpu_core/event=0xd1,umask=0x8102/", 0x8100_0000_02d1),
        ("cpu_core/mem_load_retired.l1_hit,umask=1/", 0x1d1),
        ("cpu_core/uops_issued.any,cmask=2,eq/", 0x10_0200_01ae),
    ] {
        for name in ["lunarlake", "arrowlake", "pantherlake"] {
            assert_eq!(
                configs(&event(&cpu(name), text))[0],
                config,
                "{name} {text}"
            );
        }
    }
    let crestmont = cpu("arrowlake-h").parse("cpu_lowpower/event=0xd1,umask=0x100/");
    assert!(crestmont.unwrap_err().to_string().contains("at most 0xff"));
}

#[test]
fn both_spellings_work_in_any_letter_case() {
    for (name, config) in [("core2", 0x4cb), ("skylake", 0x10d1), ("spr", 0x10d1)] {
        let catalog = cpu(name);
        for text in [
            "mem_load_retired.l2_miss:pp",
            "MEM_LOAD_RETIRED.L2_MISS:pp",
            "MEM_LOAD_RETIRED:L2_MISS:pp",
            "mem_load_retired : l2_miss : p : p",
            "Mem_Load_Retired:L2_Miss:PRECISE=2",
            "cpu::MEM_LOAD_RETIRED:L2_MISS:pp",
            "cpu/mem_load_retired.l2_miss/pp",
            "cpu/MEM_LOAD_RETIRED:L2_MISS/pp",
            "mem_load_retired.l2_miss/period=9/pp",
        ] {
            let event = event(&catalog, text);
            assert_eq!(configs(&event), [config, 0], "{name} {text}");
            assert_eq!(event.modifiers.precision, 2, "{text}");
            assert_eq!(event.precision, Precision::Optional);
        }
    }
}

#[test]
fn what_both_spellings_use_is_told_apart() {
    let skylake = cpu("skylake");
    assert!(event(&skylake, "uops_issued.any:e").modifiers.exclusive);
    let edge = event(&skylake, "skl::UOPS_ISSUED:ANY:c=1:e");
    assert_eq!(
        (configs(&edge)[0], edge.modifiers.exclusive),
        (0x104_010e, false)
    );
    assert_eq!(configs(&event(&skylake, "L2_LINES_IN:ALL:S"))[0], 0x1ff1);
    assert_eq!(configs(&event(&cpu("haswell"), "L2_LINES_IN:S"))[0], 0x2f1);
    assert_eq!(configs(&event(&skylake, "L1D:REPLACEMENT"))[0], 0x151);
    assert_eq!(
        event(&skylake, "l1d:u").generic_name().unwrap(),
        "L1-dcache-loads"
    );
    let user = event(&skylake, "UNHALTED_CORE_CYCLES:K=0").modifiers;
    assert!(user.user && !user.kernel);
    let overridden = event(&skylake, "cpu/cmask=2,uops_issued.stall_cycles/");
    assert_eq!(configs(&overridden)[0], 0x280_010e);
}

#[test]
fn a_hybrid_cpu_has_a_table_for_each_kind_of_core() {
    let outline = |name, text| -> Vec<_> {
        let groups = cpu(name).parse(text).unwrap().into_iter();
        let events = groups.flat_map(|group| group.events);
        events
            .map(|it| format!("{} {:x}", it.name, configs(&it)[0]))
            .collect()
    };
    assert_eq!(
        outline(
            "alderlake",
            "ld_blocks.4k_alias,ld_blocks.store_forward:u,br_inst_retired.cond:p"
        ),
        [
            "cpu_atom/ld_blocks.4k_alias/ 403",
            "cpu_core/ld_blocks.store_forward/u 8203",
            "cpu_core/br_inst_retired.cond/p 11c4",
            "cpu_atom/br_inst_retired.cond/p 7ec4",
        ]
    );
    assert_eq!(
        outline("arrowlake-h", "topdown_retiring.all_p"),
        [
            "cpu_atom/topdown_retiring.all_p/ 2c2",
            "cpu_lowpower/topdown_retiring.all_p/ 72",
        ]
    );
}

#[test]
fn each_event_has_its_highest_precision() {
    for (name, text, highest) in [
        ("merom", "instructions", 0),
        ("core2", "MEM_LOAD_RETIRED:L2_MISS", 2),
        ("core2", "cycles", 2),
        ("skylake", "cycles", 3),
        ("skylake", "r10d1", 3),
        ("skylake", "l1d.replacement", 0),
        ("icelake", "l1d.replacement", 3),
        ("sapphirerapids", "mem-loads", 2),
        ("sapphirerapids", "inst_retired.prec_dist", 3),
        ("zen4", "cycles", 2),
        ("zen4", "instructions", 0),
        ("neoverse-n1", "cycles", 0),
    ] {
        let catalog = cpu(name);
        let found = catalog.highest_precision(&event(&catalog, text));
        assert_eq!(found, Some(highest), "{name} {text}");
    }
}

#[test]
fn mistakes_are_explained() {
    let catalog = cpu("skylake");
    for (text, expected) in [
        (
            "mem_load_retired.l2_mis:p",
            "did you mean 'mem_load_retired.l2_miss'",
        ),
        (
            "MEM_LOAD_RETIRED:L2_MIS:p",
            "did you mean 'MEM_LOAD_RETIRED:L2_MISS'",
        ),
        (
            "MEM_LOAD_RETIRD:L2_MISS",
            "did you mean 'MEM_LOAD_RETIRED:L2_MISS'",
        ),
        (
            "cpu/mem_load_retird.l2_miss/",
            "did you mean 'mem_load_retired.l2_miss'",
        ),
        ("MEM_LOAD_RETIRED", "needs a unit mask"),
        ("MEM_LOAD_RETIRED:L2_MISS:L1_HIT", "do not combine"),
        ("uops_issued.any:c=256", "at most 0xff"),
        ("uops_issued.any:x", "\"x\" is not a modifier"),
        ("uops_issued.any:cpu=1", "\"cpu\" is not a modifier"),
        ("uops_issued.any:fe_thres=4", "FRONTEND_RETIRED"),
        ("uops_issued.any:u=0:k=0", "nothing would be counted"),
        ("icl::UOPS_ISSUED:ANY", "no such event"),
    ] {
        let message = catalog.parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}
