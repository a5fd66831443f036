//! Reads `vk.xml`, whose schema differs, into the terms of the other registries.

use super::by_name::contains_any;
use super::hook::Vk;
use super::purpose::Work;
use super::registry::{Attributes, Command, Declaration, Enumerant, Registry, children, declaration};
use super::structures::{self, Types};
use anyhow::Context;
use roxmltree::Node;
use std::collections::HashMap;

const API: &str = "Vulkan";

/// Not only for Vulkan SC.
pub fn is_vulkan(node: &Node) -> bool {
    let listed = node.ancestors().filter_map(|node| node.attribute("api").or(node.attribute("supported")));
    listed.into_iter().all(|apis| apis.split(',').any(|api| api == "vulkan"))
}

pub fn child_text<'a>(node: Node<'a, '_>, tag: &'static str) -> Option<&'a str> {
    children(node, tag).next()?.text()
}

/// The name of a type or a command, wherever its element has it.
pub fn declared_name<'a>(node: Node<'a, '_>) -> Option<&'a str> {
    let of_proto = || child_text(children(node, "proto").next()?, "name");
    node.attribute("name").or(child_text(node, "name")).or_else(of_proto)
}

/// The value of an `enum` element. A negative one is 32 bits wide.
pub fn value(node: Node) -> Option<u64> {
    if let Some(bit) = node.attribute("bitpos") {
        return 1u64.checked_shl(bit.parse().ok()?);
    } else if let Some(text) = node.attribute("value") {
        return match text.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex.trim_end_matches("ULL"), 16).ok(),
            None => Some(text.parse::<i32>().ok()?.cast_unsigned().into()),
        };
    }
    let own_number = || node.ancestors().find(|node| node.has_tag_name("extension"))?.attribute("number");
    let extension: i32 = node.attribute("extnumber").or_else(own_number)?.parse().ok()?;
    let value = 1_000_000_000 + (extension - 1) * 1000 + node.attribute("offset")?.parse::<i32>().ok()?;
    Some(if node.has_attribute("dir") { -value } else { value }.cast_unsigned().into())
}

fn parameter(node: Node, types: &HashMap<&str, Node>) -> anyhow::Result<Declaration> {
    let mut parsed = declaration(node)?;
    let stated = child_text(node, "type").context("a parameter has no type")?;
    let name = types[stated].attribute("alias").unwrap_or(stated);
    let kind = types[name];
    if let Some((_, size)) = parsed.base.split_once('[') {
        parsed.stars = 1;
        parsed.len = Some(size.trim_end_matches(']').into());
    }
    let (base, group) = match kind.attribute("category") {
        _ if child_text(kind, "type") == Some("VkFlags64") => ("uint64_t", kind.attribute("bitvalues")),
        _ if name.contains("FlagBits2") => ("uint64_t", Some(name)),
        Some("enum") => ("GLenum", Some(name)),
        Some("bitmask") => ("GLbitfield", kind.attribute("requires")),
        Some("handle" | "funcpointer") => ("handle", None),
        _ if ["xcb_visualid_t", "zx_handle_t"].contains(&name) => ("uint32_t", None),
        None if parsed.stars == 0 && name.starts_with(char::is_uppercase) => ("handle", None),
        _ => (name, None),
    };
    if kind.attribute("category") == Some("handle") {
        parsed.handle = Some(name.into());
    }
    parsed.base = base.into();
    parsed.group = group.map(Into::into);
    Ok(parsed)
}

fn attributes(command: Node) -> Attributes {
    let lists = |attribute, item| {
        command.attribute(attribute).is_some_and(|list| list.split(',').any(|own| own.starts_with(item)))
    };
    Attributes {
        is_action: lists("tasks", "action") && !lists("tasks", "state"),
        is_only_inside_pass: lists("renderpass", "inside"),
        may_time_out: lists("successcodes", "VK_TIMEOUT"),
        may_compile: lists("successcodes", "VK_PIPELINE_COMPILE_REQUIRED"),
    }
}

pub fn add<'a>(registry: &mut Registry, root: Node<'a, 'a>, declared: &Types<'a>) -> anyhow::Result<()> {
    let all = |list, item| children(root, list).flat_map(move |list| children(list, item)).filter(is_vulkan);
    let types: HashMap<_, _> = children(root, "types")
        .flat_map(|list| children(list, "type"))
        .filter_map(|node| Some((declared_name(node)?, node)))
        .collect();

    let defined: HashMap<_, _> =
        all("commands", "command").filter_map(|node| Some((declared_name(node)?, node))).collect();
    for node in all("commands", "command") {
        let name = declared_name(node).context("a command has no name")?;
        let definition = defined[node.attribute("alias").unwrap_or(name)];
        let proto =
            parameter(children(definition, "proto").next().context("a command has no proto")?, &types)?;
        let mut params = Vec::new();
        for param in children(definition, "param").filter(is_vulkan) {
            let structure = structures::parameter_kind(declared, definition, params.len())
                .with_context(|| format!("cannot describe {name}"))?;
            params.push(Declaration { structure, ..parameter(param, &types)? });
        }
        registry.commands.push(Command {
            api: API,
            proto: Declaration { name: name.into(), ..proto },
            params,
            attributes: attributes(definition),
        });
    }

    for node in root.descendants().filter(|node| node.has_tag_name("enum") && is_vulkan(node)) {
        let block = node.parent().filter(|parent| parent.has_tag_name("enums"));
        let group = node.attribute("extends").or(block.and_then(|block| block.attribute("name")));
        if let (Some(group), Some(name), Some(value)) = (group, node.attribute("name"), value(node)) {
            let is_bit = group.contains("FlagBits");
            registry.enums.push(Enumerant {
                api: API,
                name: name.into(),
                value,
                groups: vec![group.into()],
                api_wide: false,
                is_bit,
            });
        }
    }
    Ok(())
}

/// What the registry's attributes say that a command's time is spent on.
pub fn work(command: &Command) -> Option<Work> {
    let is_of_swapchain = command.position("swapchain").or(command.position("pAcquireInfo")).is_some();
    match command.attributes {
        Attributes { may_compile: true, .. } => Some(Work::Compile),
        Attributes { may_time_out: true, .. } if is_of_swapchain => Some(Work::Present),
        Attributes { may_time_out: true, .. } => Some(Work::Sync),
        _ => None,
    }
}

/// The hook of a command that gives the GPU work. Queries and markers are actions too, but take no time to speak of.
fn action_hook(command: &Command) -> Option<Vk> {
    let name = command.proto.name.as_str();
    let is_bookkeeping =
        command.position("queryPool").is_some() || contains_any(name, &["Marker", "Checkpoint"]);
    if !command.attributes.is_action || is_bookkeeping {
        None
    } else if contains_any(name, &["DrawMesh", "DrawCluster"]) {
        Some(Vk::CmdDrawMesh)
    } else if name.contains("ExecuteGeneratedCommands") {
        Some(Vk::CmdExecuteGenerated)
    } else if command.attributes.is_only_inside_pass && name.contains("Draw") {
        Some(Vk::CmdDraw)
    } else if contains_any(name, &["Dispatch", "TraceRays", "LaunchKernel"]) {
        Some(Vk::CmdDispatch)
    } else {
        Some(Vk::CmdTransfer)
    }
}

/// `None` for a command that the layer does not follow.
pub fn hook(command: &Command) -> Option<Vk> {
    let name = command.proto.name.strip_prefix("vk")?.trim_end_matches("KHR").trim_end_matches("EXT");
    Some(match name {
        "DestroyInstance" => Vk::DestroyInstance,
        "DestroyDevice" => Vk::DestroyDevice,
        "GetDeviceQueue" => Vk::GetDeviceQueue,
        "GetDeviceQueue2" => Vk::GetDeviceQueue2,
        "CreateCommandPool" => Vk::CreateCommandPool,
        "DestroyCommandPool" => Vk::DestroyCommandPool,
        "AllocateCommandBuffers" => Vk::AllocateCommandBuffers,
        "FreeCommandBuffers" => Vk::FreeCommandBuffers,
        "CreateRenderPass" => Vk::CreateRenderPass,
        "CreateRenderPass2" => Vk::CreateRenderPass2,
        "DestroyRenderPass" => Vk::DestroyRenderPass,
        "BeginCommandBuffer" => Vk::BeginCommandBuffer,
        "EndCommandBuffer" => Vk::EndCommandBuffer,
        "CmdBeginRenderPass" => Vk::CmdBeginRenderPass,
        "CmdBeginRenderPass2" => Vk::CmdBeginRenderPass2,
        "CmdBeginRendering" => Vk::CmdBeginRendering,
        "CmdNextSubpass" => Vk::CmdNextSubpass,
        "CmdNextSubpass2" => Vk::CmdNextSubpass2,
        "CmdExecuteCommands" => Vk::CmdExecuteCommands,
        "QueueSubmit" => Vk::QueueSubmit,
        "QueueSubmit2" => Vk::QueueSubmit2,
        "QueuePresent" => Vk::QueuePresent,
        "CreateSwapchain" => Vk::CreateSwapchain,
        "DestroySwapchain" => Vk::DestroySwapchain,
        "DestroySurface" => Vk::DestroySurface,
        "GetRefreshCycleDurationGOOGLE" => Vk::GetRefreshCycleDuration,
        "GetPastPresentationTimingGOOGLE" => Vk::GetPastPresentationTiming,
        "CreateQueryPool" => Vk::CreateQueryPool,
        "CmdBindPipeline" => Vk::CmdBindPipeline,
        "CmdBeginQuery" | "CmdBeginQueryIndexed" => Vk::CmdBeginQuery,
        "CmdEndQuery" | "CmdEndQueryIndexed" => Vk::CmdEndQuery,
        _ if name.starts_with("CmdEndRender") => Vk::CmdEndPass,
        "CmdBeginDebugUtilsLabel" | "CmdDebugMarkerBegin" => Vk::CmdBeginLabel,
        "CmdEndDebugUtilsLabel" | "CmdDebugMarkerEnd" => Vk::CmdEndLabel,
        "QueueBeginDebugUtilsLabel" => Vk::QueueBeginLabel,
        "QueueEndDebugUtilsLabel" => Vk::QueueEndLabel,
        "QueueWaitIdle" | "DeviceWaitIdle" => Vk::Wait,
        _ if work(command) == Some(Work::Sync) => Vk::Wait,
        _ => return action_hook(command),
    })
}
