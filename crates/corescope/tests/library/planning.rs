//! Plans for CPUs that are not here.

use corescope::{Cause, Plan, Planner};

fn outline(plan: &Plan) -> Vec<String> {
    let group = |group: &Vec<corescope::Placement>| {
        let places = group
            .iter()
            .map(|it| format!("{}@{}", it.event, it.counter.as_deref().unwrap_or("-")));
        places.collect::<Vec<_>>().join(" ")
    };
    plan.groups.iter().map(group).collect()
}

#[test]
fn core_2_has_one_counter_for_precise_events() {
    let core_2 = Planner::for_cpu("GenuineIntel-6-17").unwrap();
    let misses = "MEM_LOAD_RETIRED:L2_MISS:p";
    let plan = core_2.plan([misses, "INSTRUCTIONS_RETIRED"]).unwrap();
    let attrs = plan.groups[0]
        .iter()
        .map(|it| (it.kind, it.config, it.config1, it.precise_ip));
    assert_eq!(
        attrs.collect::<Vec<_>>(),
        [(4, 0x4cb, 0, 1), (4, 0xc0, 0, 0)]
    );

    let plan = core_2.plan([misses, "INSTRUCTIONS_RETIRED:p"]).unwrap();
    assert!(plan.groups.len() == 2 && plan.reasons[0].contains("only general0"));
    let error = core_2
        .plan([format!("{{{misses},instructions:p}}")])
        .unwrap_err();
    assert_eq!(error.cause(), Cause::GroupDoesNotFit);
    assert!(error.to_string().contains("PEBS"));

    assert_eq!(
        outline(&core_2.plan(["cycles"]).unwrap()),
        ["cycles@fixed1"]
    );
    assert_eq!(
        outline(&core_2.watchdog(true).plan(["cycles"]).unwrap()),
        ["cycles@general0"]
    );
}

#[test]
fn each_placed_event_stands_for_itself() {
    let alder_lake = Planner::for_cpu("Alder Lake").unwrap();
    let plan = alder_lake.plan([
        "{cycles,instructions}:u",
        "cpu_core/topdown-retiring,name=mine/",
    ]);
    assert_eq!(
        outline(&plan.unwrap()),
        [
            "cpu_core/slots/@fixed3 cpu_core/cycles/u@fixed1 cpu_core/instructions/u@fixed0 \
             cpu_core/topdown-retiring,name=mine/@metric0",
            "cpu_atom/cycles/u@fixed1 cpu_atom/instructions/u@fixed0"
        ]
    );
    let ice_lake = Planner::for_cpu("icelake").unwrap();
    assert_eq!(
        outline(
            &ice_lake
                .plan(["cycles:G,cycles:H", "topdown-retiring:u"])
                .unwrap()
        ),
        ["slots:u@fixed3 cycles:G@fixed1 cycles:H@general0 topdown-retiring:u@metric0"]
    );
    assert_eq!(
        alder_lake.plan(["cylces"]).unwrap_err().cause(),
        Cause::InvalidEvent
    );
    assert_eq!(
        Planner::for_cpu("abacus").unwrap_err().cause(),
        Cause::InvalidUse
    );
}

#[test]
fn a_planned_group_opens() {
    let Some(_turn) = crate::support::turn() else {
        return;
    };
    let plan = Planner::new().plan(["page-faults", "task-clock"]).unwrap();
    let mut group = corescope::Group::new(plan.groups[0].iter().map(|it| &it.event)).unwrap();
    let (_pages, counts) = group.measure(|| vec![1_u8; 64 << 20]).unwrap();
    assert!(counts.iter().len() == 2 && counts.iter().all(|it| it.1.value() > Some(0)));
}
