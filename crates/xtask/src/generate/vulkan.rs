//! Reads `vk.xml`, whose schema differs, into the terms of the other registries.

use super::by_name::starts_with_any;
use super::hook::Vk;
use super::registry::{Command, Declaration, Enumerant, Registry, children, declaration};
use anyhow::Context;
use roxmltree::{Document, Node};
use std::collections::HashMap;

const API: &str = "Vulkan";

/// Not only for Vulkan SC.
fn is_vulkan(node: &Node) -> bool {
    let listed = node.ancestors().filter_map(|node| node.attribute("api").or(node.attribute("supported")));
    listed.into_iter().all(|apis| apis.split(',').any(|api| api == "vulkan"))
}

fn child_text<'a>(node: Node<'a, '_>, tag: &'static str) -> Option<&'a str> {
    children(node, tag).next()?.text()
}

fn value(node: Node) -> Option<u32> {
    if let Some(bit) = node.attribute("bitpos") {
        return 1u32.checked_shl(bit.parse().ok()?);
    } else if let Some(text) = node.attribute("value") {
        return text
            .strip_prefix("0x")
            .map_or(text.parse().ok().map(i32::cast_unsigned), |hex| u32::from_str_radix(hex, 16).ok());
    }
    let own_number = || node.ancestors().find(|node| node.has_tag_name("extension"))?.attribute("number");
    let extension: i32 = node.attribute("extnumber").or_else(own_number)?.parse().ok()?;
    let value = 1_000_000_000 + (extension - 1) * 1000 + node.attribute("offset")?.parse::<i32>().ok()?;
    Some(if node.has_attribute("dir") { -value } else { value }.cast_unsigned())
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
        _ if name.ends_with("FlagBits2") || child_text(kind, "type") == Some("VkFlags64") => {
            ("uint64_t", None)
        }
        Some("enum") => ("GLenum", Some(name)),
        Some("bitmask") => ("GLbitfield", kind.attribute("requires")),
        Some("handle" | "funcpointer") => ("handle", None),
        _ if ["xcb_visualid_t", "zx_handle_t"].contains(&name) => ("uint32_t", None),
        None if parsed.stars == 0 && name.starts_with(char::is_uppercase) => ("handle", None),
        _ => (name, None),
    };
    parsed.base = base.into();
    parsed.group = group.map(Into::into);
    Ok(parsed)
}

pub fn add(registry: &mut Registry, xml: &str) -> anyhow::Result<()> {
    let document = Document::parse(xml)?;
    let root = document.root_element();
    let all = |list, item| children(root, list).flat_map(move |list| children(list, item)).filter(is_vulkan);
    let types: HashMap<_, _> = children(root, "types")
        .flat_map(|list| children(list, "type"))
        .filter_map(|node| Some((node.attribute("name").or(child_text(node, "name"))?, node)))
        .collect();

    let name_of = |node| child_text(children(node, "proto").next()?, "name");
    let defined: HashMap<_, _> =
        all("commands", "command").filter_map(|node| Some((name_of(node)?, node))).collect();
    for node in all("commands", "command") {
        let name = node.attribute("name").or(name_of(node)).context("a command has no name")?;
        let definition = defined[node.attribute("alias").unwrap_or(name)];
        let proto =
            parameter(children(definition, "proto").next().context("a command has no proto")?, &types)?;
        let params = children(definition, "param").filter(is_vulkan).map(|param| parameter(param, &types));
        registry.commands.push(Command {
            api: API,
            proto: Declaration { name: name.into(), ..proto },
            params: params.collect::<Result<_, _>>()?,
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

/// `None` for a command that the layer does not follow.
pub fn hook(command: &str) -> Option<Vk> {
    let name = command.strip_prefix("vk")?.trim_end_matches("KHR").trim_end_matches("EXT");
    let is_any = |prefixes: &[&str]| starts_with_any(name, prefixes);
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
        "CmdEndRenderPass" | "CmdEndRenderPass2" | "CmdEndRendering" => Vk::CmdEndPass,
        "CmdBeginDebugUtilsLabel" | "CmdDebugMarkerBegin" => Vk::CmdBeginLabel,
        "CmdEndDebugUtilsLabel" | "CmdDebugMarkerEnd" => Vk::CmdEndLabel,
        "QueueBeginDebugUtilsLabel" => Vk::QueueBeginLabel,
        "QueueEndDebugUtilsLabel" => Vk::QueueEndLabel,
        "WaitForFences" | "QueueWaitIdle" | "DeviceWaitIdle" | "WaitSemaphores" => Vk::Wait,
        _ if is_any(&["CmdDraw"]) => Vk::CmdDraw,
        _ if is_any(&["CmdDispatch", "CmdTraceRays"]) => Vk::CmdDispatch,
        _ if is_any(&[
            "CmdCopy",
            "CmdBlit",
            "CmdClear",
            "CmdFill",
            "CmdResolve",
            "CmdUpdateBuffer",
            "CmdBuild",
        ]) =>
        {
            Vk::CmdTransfer
        }
        _ => return None,
    })
}
