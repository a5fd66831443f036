//! Puts the user's shaders in place of the program's, as the calls that make them are decoded.

use crate::Error;
use crate::edits::{Replacements, shader_id, with_own_lines};
use ash::vk;
use framelight_api::StructureId;
use framelight_structures::native::bytes_at;
use rspirv::dr::Operand;
use rspirv::spirv::{ExecutionModel, MAGIC_NUMBER};
use rustc_hash::FxHashMap;
use std::process::{Command, Stdio};

#[derive(Default)]
pub struct Replacer {
    pub replacements: Replacements,
    /// By id, the SPIR-V of those that have been used.
    pub compiled: FxHashMap<String, Vec<u32>>,
    pub error: Option<Error>,
}

/// What glslang calls a stage.
fn stage_name(model: ExecutionModel) -> Option<&'static str> {
    Some(match model {
        ExecutionModel::Vertex => "vert",
        ExecutionModel::TessellationControl => "tesc",
        ExecutionModel::TessellationEvaluation => "tese",
        ExecutionModel::Geometry => "geom",
        ExecutionModel::Fragment => "frag",
        ExecutionModel::GLCompute => "comp",
        ExecutionModel::TaskEXT => "task",
        ExecutionModel::MeshEXT => "mesh",
        _ => return None,
    })
}

/// Compiles GLSL for the stage, the entry point and the version of SPIR-V that the original has.
fn compile(id: &str, original: &[u8], source: &[u8]) -> Result<Vec<u8>, Error> {
    let needs_spirv = || {
        Error::compiling(
            id,
            "GLSL can replace only a module with one stage of graphics or compute; give SPIR-V",
        )
    };
    let module = rspirv::dr::load_bytes(original).map_err(|_| needs_spirv())?;
    let [entry] = &module.entry_points[..] else { return Err(needs_spirv()) };
    let [Operand::ExecutionModel(model), _, Operand::LiteralString(name), ..] = &entry.operands[..] else {
        return Err(needs_spirv());
    };
    let (major, minor) = module.header.as_ref().map_or((1, 0), |header| header.version());
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("in"), with_own_lines(source))?;
    let output = Command::new("glslangValidator")
        .args([
            "-V",
            "--target-env",
            &format!("spirv{major}.{minor}"),
            "-S",
            stage_name(*model).ok_or_else(needs_spirv)?,
        ])
        .args(["-e", name, "--source-entrypoint", "main", "-o", "out", "in"])
        .current_dir(&folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|_| {
            Error::compiling(
                id,
                "GLSL needs glslangValidator; on Debian or Ubuntu, run `sudo apt install glslang-tools`",
            )
        })?;
    if !output.status.success() {
        return Err(Error::compiling(
            id,
            &String::from_utf8_lossy(&output.stdout).replace("ERROR: in:", "ERROR: 0:"),
        ));
    }
    Ok(std::fs::read(folder.path().join("out"))?)
}

impl Replacer {
    fn replacement(&mut self, original: &[u8]) -> Option<&[u32]> {
        let id = shader_id(original);
        let own = self.replacements.get(&id)?;
        if !self.compiled.contains_key(&id) {
            let is_spirv = own.starts_with(&MAGIC_NUMBER.to_le_bytes());
            let code = if is_spirv { Ok(own.clone()) } else { compile(&id, original, own) };
            let code = code.map_err(|error| self.error = Some(error)).ok()?;
            self.compiled.insert(
                id.clone(),
                code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect(),
            );
        }
        Some(&self.compiled[&id])
    }

    /// # Safety
    /// `start` points to a decoded structure of that type.
    pub unsafe fn structure(&mut self, id: StructureId, start: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            if id == StructureId::VkShaderModuleCreateInfo {
                let info = &mut *start.cast::<vk::ShaderModuleCreateInfo>();
                if let Some(own) = self.replacement(bytes_at(info.p_code as u64, info.code_size as u64)) {
                    info.p_code = own.as_ptr();
                    info.code_size = size_of_val(own);
                }
            } else if id == StructureId::VkShaderCreateInfoEXT {
                let info = &mut *start.cast::<vk::ShaderCreateInfoEXT>();
                if let Some(own) = self.replacement(bytes_at(info.p_code as u64, info.code_size as u64)) {
                    info.p_code = own.as_ptr().cast();
                    info.code_size = size_of_val(own);
                }
            }
        }
    }
}
