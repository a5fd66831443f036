//! Describes the images and the buffers of a state, and saves their contents if there is a folder.

use super::{Buffer, BufferContents, Picture, PictureContents};
use crate::Error;
use crate::image::Image;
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
        Ok(PictureContents {
            channels: image.channels,
            hash: image.hash(),
            file: self.write(format!("{stem}.png"), |path| image.save(path))?,
            // A picture cannot show every value, and a browser changes the colours of transparent pixels.
            values_file: match image.float_bytes() {
                Some(floats) => self.write_bytes(format!("{stem}.f32"), &floats)?,
                None => self.write_bytes(format!("{stem}.u8"), &image.bytes)?,
            },
        })
    }

    /// Its files are named after the kind and the label in `title`.
    pub fn picture(
        &self,
        title: [&str; 2],
        [width, height, depth]: [u32; 3],
        format: String,
        image: Option<Image>,
    ) -> Result<Picture, Error> {
        let contents = image.map(|image| self.picture_contents(&stem(title), &image)).transpose()?;
        let unavailable = contents.is_none().then(|| UNREADABLE.into());
        Ok(Picture { width, height, depth, format, unavailable, contents, name: None, target: None })
    }

    pub fn buffer(
        &self,
        label: &str,
        bound_to: Vec<String>,
        bytes: Option<u64>,
        data: Option<Vec<u8>>,
    ) -> Result<Buffer, Error> {
        let mut contents = None;
        if let Some(data) = data {
            let file = self.write_bytes(stem(["buffer", label]) + ".bin", &data)?;
            contents = Some(BufferContents { hash: format!("{:016x}", xxh3_64(&data)), file });
        }
        Ok(Buffer { bound_to, bytes, name: None, offset: None, contents })
    }
}
