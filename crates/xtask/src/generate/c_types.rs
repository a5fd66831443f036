//! The C types of the registries.

/// The scalar and the default meaning of a C type, on 64-bit Linux.
pub fn scalar(base: &str) -> Option<(&'static str, &'static str)> {
    let number = |scalar| Some((scalar, "Number"));
    match base.trim_end_matches("ARB").trim_end_matches("EXT").trim_end_matches("KHR").trim_end_matches("NV")
    {
        "GLboolean" => Some(("U8", "Boolean")),
        "EGLBoolean" | "Bool" | "VkBool32" => Some(("U32", "Boolean")),
        "GLbyte" => number("I8"),
        "GLubyte" => number("U8"),
        "GLshort" => number("I16"),
        "GLushort" | "GLhalf" | "uint16_t" => number("U16"),
        "GLint"
        | "GLsizei"
        | "GLfixed"
        | "GLclampx"
        | "EGLint"
        | "EGLNativeFileDescriptor"
        | "int"
        | "int32_t"
        | "Status"
        | "VLPath"
        | "VLNode" => number("I32"),
        "GLuint" | "GLenum" | "GLbitfield" | "GLhandle" | "EGLenum" | "unsigned int" | "uint32_t"
        | "GLXVideoDevice" => number("U32"),
        "GLint64" | "GLintptr" | "GLsizeiptr" | "GLvdpauSurface" | "EGLAttrib" | "EGLnsecsANDROID"
        | "int64_t" => number("I64"),
        "GLuint64" | "EGLuint64" | "EGLTime" | "unsigned long" | "uint64_t" | "size_t" | "VkDeviceSize" => {
            number("U64")
        }
        "GLfloat" | "GLclampf" | "float" => number("F32"),
        "GLdouble" | "GLclampd" => number("F64"),
        "handle"
        | "VkDeviceAddress"
        | "GLsync"
        | "GLDEBUGPROC"
        | "GLDEBUGPROCAMD"
        | "GLVULKANPROC"
        | "GLeglClientBuffer"
        | "GLeglImageOES"
        | "EGLClientBuffer"
        | "EGLConfig"
        | "EGLContext"
        | "EGLDEBUGPROC"
        | "EGLDevice"
        | "EGLDisplay"
        | "EGLGetBlobFuncANDROID"
        | "EGLSetBlobFuncANDROID"
        | "EGLImage"
        | "EGLLabel"
        | "EGLNativeDisplayType"
        | "EGLNativePixmapType"
        | "EGLNativeWindowType"
        | "EGLObject"
        | "EGLOutputLayer"
        | "EGLOutputPort"
        | "EGLStream"
        | "EGLSurface"
        | "EGLSync"
        | "__eglMustCastToProperFunctionPointerType"
        | "__GLXextFuncPtr"
        | "Colormap"
        | "DMbuffer"
        | "Font"
        | "Pixmap"
        | "VLServer"
        | "Window"
        | "GLXContext"
        | "GLXContextID"
        | "GLXDrawable"
        | "GLXFBConfig"
        | "GLXFBConfigSGIX"
        | "GLXPbuffer"
        | "GLXPbufferSGIX"
        | "GLXPixmap"
        | "GLXVideoCaptureDevice"
        | "GLXVideoSourceSGIX"
        | "GLXWindow" => Some(("U64", "Address")),
        _ => None,
    }
}

/// The Rust type that carries a scalar through a call.
pub fn carrier(scalar: &str) -> &'static str {
    match scalar {
        "I8" => "i8",
        "U8" => "u8",
        "I16" => "i16",
        "U16" => "u16",
        "I32" => "i32",
        "U32" => "u32",
        "F32" => "f32",
        "F64" => "f64",
        _ => "u64",
    }
}
