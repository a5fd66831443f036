//! Shows how many fragments each pixel got, in place of a frame's picture.

use crate::backend::{Backend, Shot};
use crate::edits::Overlay;
use crate::image::Image;
use crate::x11::Screen;
use crate::{Error, Fidelity};
use framelight_capture::Command;

/// For no fragment, for one, and so on. The last is for that many or more.
const OVERDRAW_COLOURS: [[u8; 3]; 9] = [
    [0, 0, 0],
    [0, 0, 160],
    [0, 110, 255],
    [0, 200, 120],
    [150, 220, 0],
    [255, 220, 0],
    [255, 130, 0],
    [230, 0, 0],
    [255, 255, 255],
];
const WIREFRAME_COLOURS: [[u8; 3]; 2] = [[0, 0, 0], [0, 255, 0]];

/// The fragments of one frame: a byte for each pixel, in rows from the top.
pub struct Counts {
    pub size: [u32; 2],
    pub fragments: Vec<u8>,
}

/// A player that counts the fragments of its draws, or of their edges for a wireframe.
pub trait Counting: Backend {
    /// For a command that ends a frame, it returns that frame's counts.
    fn run_and_count(&mut self, command: &Command, overlay: Overlay) -> Result<Option<Counts>, Error>;
}

fn picture(overlay: Overlay, counts: &Counts) -> Image {
    let colours: &[_] = if overlay == Overlay::Overdraw { &OVERDRAW_COLOURS } else { &WIREFRAME_COLOURS };
    let bytes = counts.fragments.iter().flat_map(|&count| colours[usize::from(count).min(colours.len() - 1)]);
    Image::of_bytes(counts.size, 3, bytes.collect())
}

pub struct Overlaid<B> {
    backend: B,
    overlay: Overlay,
    screen: Option<Screen>,
    /// With its size.
    window: Option<(usize, [u32; 2])>,
}

impl<B: Counting> Overlaid<B> {
    /// The back end must have no window of its own.
    pub fn new(backend: B, overlay: Overlay, in_window: bool) -> Result<Self, Error> {
        Ok(Self { backend, overlay, screen: in_window.then(Screen::open).transpose()?, window: None })
    }

    fn show(&mut self, image: &Image) {
        let Some(screen) = &self.screen else { return };
        if let Some((window, _)) = self.window.take_if(|(_, size)| *size != image.size) {
            screen.close_window(window);
        }
        let &mut (window, _) =
            self.window.get_or_insert_with(|| (screen.open_window(image.size), image.size));
        screen.show(window, image);
    }
}

impl<B: Counting> Backend for Overlaid<B> {
    fn run(&mut self, command: &Command) -> Result<(), Error> {
        let counts = self.backend.run_and_count(command, self.overlay)?;
        if let Some(counts) = counts.filter(|_| self.screen.is_some()) {
            self.show(&picture(self.overlay, &counts));
        }
        Ok(())
    }

    fn present(&mut self, command: &Command, shot: Shot) -> Result<Option<String>, Error> {
        let Some(counts) = self.backend.run_and_count(command, self.overlay)? else { return Ok(None) };
        let image = picture(self.overlay, &counts);
        self.show(&image);
        shot.take(&image).map(Some)
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.backend.finish()
    }

    fn fidelity(&mut self) -> &mut Fidelity {
        self.backend.fidelity()
    }
}
