//! Describes the images and the buffers of a state, and saves their contents if there is a folder.

use super::{Buffer, BufferContents, Picture, PictureContents};
use crate::Error;
use crate::image::Image;
use crate::texels::TexelFormat;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

const UNREADABLE: &str = "the driver cannot read it back";

pub struct Files<'a> {
    pub folder: Option<&'a Path>,
}

/// A label is made of enums and numbers, so nothing of the program's reaches a file's name.
fn stem([kind, label]: [&str; 2]) -> String {
    let words = label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|&word| !["", "GL"].contains(&word));
    [kind].into_iter().chain(words).collect::<Vec<_>>().join("-").to_lowercase()
}

impl Files<'_> {
    /// Writes a file, if there is a folder, and returns its name.
    fn write(
        &self,
        file: String,
        write: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<Option<String>, Error> {
        let Some(folder) = self.folder else { return Ok(None) };
        write(&folder.join(&file))?;
        Ok(Some(file))
    }

    fn write_bytes(&self, file: String, bytes: &[u8]) -> Result<Option<String>, Error> {
        self.write(file, |path| {
            framelight_files::write(path, bytes).map_err(|cause| Error::writing(path, cause))
        })
    }

    fn picture_contents(&self, stem: &str, image: &Image) -> Result<PictureContents, Error> {
        let (kind, values) = image.values();
        Ok(PictureContents {
            channels: image.channels,
            hash: image.hash(),
            file: self.write(format!("{stem}.png"), |path| image.save(path))?,
            // A picture cannot show every value, and a browser changes the colours of transparent pixels.
            values_file: self.write_bytes(format!("{stem}.{kind}"), values)?,
        })
    }

    /// Its files are named after the kind and the label in `title`. The image has a plane for each sample of each layer.
    pub fn picture(
        &self,
        title: [&str; 2],
        [width, height, depth]: [u32; 3],
        format: String,
        image: Option<Image>,
    ) -> Result<Picture, Error> {
        let samples = image.as_ref().and_then(|image| image.size[1].checked_div(height * depth));
        let samples = samples.filter(|&samples| samples > 1);
        let contents = image.map(|image| self.picture_contents(&stem(title), &image)).transpose()?;
        let unavailable = contents.is_none().then(|| UNREADABLE.into());
        Ok(Picture {
            width,
            height,
            depth,
            samples,
            texels: None,
            format,
            unavailable,
            contents,
            name: None,
            target: None,
        })
    }

    /// A picture of a buffer that shaders read as texels. `layout` is that of the `format`, if it is known.
    pub fn texel_buffer(
        &self,
        title: [&str; 2],
        layout: Option<TexelFormat>,
        format: String,
        bytes: &[u8],
    ) -> Result<Picture, Error> {
        let image = layout.as_ref().and_then(|layout| layout.wrapped(bytes));
        let [width, height] = image.as_ref().map_or([0, 0], |image| image.size);
        let texels = layout.filter(|_| image.is_some()).map(|layout| (bytes.len() / layout.bytes) as u64);
        Ok(Picture { texels, ..self.picture(title, [width, height, 1], format, image)? })
    }

    pub fn buffer(
        &self,
        label: &str,
        bound_to: Vec<String>,
        bytes: Option<u64>,
        data: Option<&[u8]>,
    ) -> Result<Buffer, Error> {
        let mut contents = None;
        if let Some(data) = data {
            let file = self.write_bytes(stem(["buffer", label]) + ".bin", data)?;
            contents = Some(BufferContents { hash: format!("{:016x}", xxh3_64(data)), file });
        }
        Ok(Buffer { bound_to, bytes, name: None, offset: None, contents })
    }
}
