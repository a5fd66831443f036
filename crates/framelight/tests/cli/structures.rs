//! Vulkan's structures, from the program's memory to `calls.structs`, `dump` and `diff --calls`.

use crate::support::Lab;
use framelight_api::STRUCTURES;
use framelight_api::structures::Step;
use serde_json::{Value, json};
use std::fmt::Write;

fn program(lab: &Lab) -> String {
    lab.copy_vulkan_shaders();
    lab.compile("vk_structures.c", &["-I", &lab.path(""), "-lvulkan"])
}

/// The structures of each call of a function.
fn structures(lab: &Lab, function: &str) -> Vec<Value> {
    let calls =
        lab.framelight(&["dump", "out.frl", "--json", "--grep", &format!("^{function}$")]).exits(0).json();
    calls.as_array().unwrap().iter().map(|call| call["structs"].clone()).collect()
}

fn last(lab: &Lab, function: &str) -> Value {
    structures(lab, function).pop().unwrap()
}

#[test]
fn ignored_pointers_are_never_followed_and_their_neighbours_are() {
    let lab = Lab::new();
    let ran = lab.record(&[&program(&lab)]).exits(0);
    let wild = ran.printed("wild");

    assert_eq!(last(&lab, "vkCreateBuffer")["pCreateInfo"]["pQueueFamilyIndices"], wild);
    assert_eq!(
        last(&lab, "vkCreateDescriptorSetLayout")["pCreateInfo"]["pBindings"][0]["pImmutableSamplers"],
        wild
    );
    let write = &last(&lab, "vkUpdateDescriptorSets")["pDescriptorWrites"][0];
    assert_eq!([&write["pImageInfo"], &write["pTexelBufferView"]], [wild, wild]);
    assert_eq!(write["pBufferInfo"][0]["range"], 1234);

    let pipeline = &last(&lab, "vkCreateGraphicsPipelines")["pCreateInfos"][0];
    let viewport = &pipeline["pViewportState"];
    assert_eq!(
        [&pipeline["pTessellationState"], &pipeline["pDepthStencilState"], &viewport["pViewports"]],
        [wild; 3]
    );
    assert_eq!(viewport["pScissors"][0]["extent"], json!({"width": 77, "height": 88}));
    assert_eq!(pipeline["pColorBlendState"]["pAttachments"][0]["colorWriteMask"], "VK_COLOR_COMPONENT_G_BIT");
    assert_eq!(pipeline["pStages"][1]["pName"], "main");
    assert_eq!(
        pipeline["pNext"]["pPipelineCreationFeedback"]["duration"].to_string(),
        ran.printed("feedback_ns")
    );

    let [.., primary, secondary] = &structures(&lab, "vkBeginCommandBuffer")[..] else { panic!() };
    assert_eq!(primary["pBeginInfo"]["pInheritanceInfo"], wild);
    assert_eq!(secondary["pBeginInfo"]["pInheritanceInfo"]["subpass"], 9);
}

#[test]
fn chains_data_and_long_lists_read_the_same_in_sql_and_in_dump() {
    let lab = Lab::new();
    let ran = lab.record(&[&program(&lab)]).exits(0);
    let buffer = "SELECT structs ->> '$.pCreateInfo.usage', structs ->> '$.pCreateInfo.pNext.sType',
        structs ->> '$.pCreateInfo.pNext.pNext.sType', args ->> 'pCreateInfo' LIKE '0x%'
        FROM calls WHERE structs ->> '$.pCreateInfo.size' = 4321";
    let usage = "VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_VERTEX_BUFFER_BIT";
    let external = "VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO";
    assert_eq!(lab.rows(buffer), json!([[usage, external, 1234567, 1]]));
    let line = lab.framelight(&["dump", "out.frl", "--grep", "size = 4321"]).exits(0).out;
    let chain =
        format!("pNext = {{sType = {external}, handleTypes = 0}} -> {{sType = 1234567, …}}, flags = 0");
    assert!(line.contains(&chain), "{line}");

    assert_eq!(last(&lab, "vkCmdPushConstants"), json!({"pValues": {"bytes": 8, "hex": "020100000000803f"}}));
    let code = &last(&lab, "vkCreateShaderModule")["pCreateInfo"]["pCode"];
    assert_eq!(code.to_string(), format!(r#"{{"bytes":{}}}"#, ran.printed("shader_bytes")));
    // The first list is longer than a chunk of the probe's pool.
    let [many, too_many] = &structures(&lab, "vkCmdCopyBuffer")[..] else { panic!() };
    assert_eq!(many["pRegions"][5999], json!({"srcOffset": 5999, "dstOffset": 25999, "size": 1}));
    assert_eq!(too_many["pRegions"], json!({"count": 20000}));

    // The layer adds extensions of its own to both.
    for function in ["vkCreateInstance", "vkCreateDevice"] {
        assert_eq!(last(&lab, function)["pCreateInfo"]["enabledExtensionCount"], 0, "{function}");
    }
    assert_eq!(
        lab.rows("SELECT structs FROM calls WHERE name = 'vkEndCommandBuffer' LIMIT 1"),
        json!([[null]])
    );
}

#[test]
fn a_replayable_capture_keeps_shaders_and_long_lists_whole() {
    let lab = Lab::new();
    lab.record_replayable(&[&program(&lab)]).exits(0);
    assert_eq!(last(&lab, "vkCmdCopyBuffer")["pRegions"].as_array().unwrap().len(), 20000);

    let capture = framelight_capture::Capture::open(lab.path("out.frl").as_ref()).unwrap();
    let mut payloads = capture.payloads();
    let mut shaders = 0;
    for block in capture.blocks() {
        for call in block.calls(capture.names()).filter(|call| call.signature.name == "vkCreateShaderModule")
        {
            let info = capture.names().tree(&call.named("pCreateInfo").unwrap()).unwrap();
            let Some(framelight_capture::Node::Data { bytes, pieces: [piece], .. }) = info.member("pCode")
            else {
                panic!("{info:?}")
            };
            let code = payloads.piece(piece).unwrap();
            // SPIR-V begins with this number.
            assert_eq!((code.len() as u64, &code[..4]), (*bytes, &0x0723_0203_u32.to_le_bytes()[..]));
            shaders += 1;
        }
    }
    assert_eq!(shaders, 4);
}

#[test]
fn diff_shows_a_change_inside_a_structure_and_none_in_addresses() {
    let lab = Lab::on_x();
    for (file, width) in [("a.frl", "64"), ("again.frl", "64"), ("b.frl", "96")] {
        lab.framelight(&[
            "record", "-qo", file, "--", "vkcube", "--c", "2", "--width", width, "--height", "64",
        ])
        .exits(0);
    }
    let changed = |other| lab.framelight(&["diff", "a.frl", other, "--calls"]).out;
    assert!(changed("b.frl").contains("imageExtent = {width = 96, height = 64}"));
    assert!(!changed("again.frl").contains("vkCreateSwapchainKHR"));
}

/// Returns a C file that compiles only if the table lays out each structure of `header` as the compiler does.
pub fn layout_assertions(header: &str) -> (String, usize) {
    let mut source = String::from("#include <stddef.h>\n#include <vulkan/vulkan_core.h>\n");
    let mut checked = 0;
    for structure in &STRUCTURES {
        let name = structure.name;
        let Some((_, rest)) = header.split_once(&format!(" {name} {{\n")) else { continue };
        let (body, _) = rest.split_once('}').unwrap();
        // An older header may have had other members.
        let is_declared =
            |member: &str| [';', '[', ':'].iter().any(|end| body.contains(&format!(" {member}{end}")));
        if body.lines().count() != structure.members.len()
            || !structure.members.iter().all(|own| is_declared(own.name))
        {
            continue;
        }
        writeln!(source, "_Static_assert(sizeof({name}) == {}, \"{name}\");", structure.bytes).unwrap();
        for member in
            structure.members.iter().filter(|member| !matches!(member.path.steps, [Step::Bits { .. }]))
        {
            let framelight_api::structures::Member { name: own, offset, path } = member;
            let bytes = path.bytes();
            let test =
                format!("offsetof({name}, {own}) == {offset} && sizeof((({name} *)0)->{own}) == {bytes}");
            writeln!(source, "_Static_assert({test}, \"{name}.{own}\");").unwrap();
        }
        checked += 1;
    }
    (source, checked)
}

#[test]
fn the_table_lays_structures_out_as_the_c_compiler_does() {
    let lab = Lab::new();
    let header = std::fs::read_to_string("/usr/include/vulkan/vulkan_core.h").unwrap();
    let (source, checked) = layout_assertions(&header);
    assert!(checked > 600, "{checked}");
    lab.write("layout.c", source);
    lab.run(&["cc", "-fsyntax-only", "layout.c"]).exits(0);
}
