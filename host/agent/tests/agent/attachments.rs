//! `@path` attaches an image however it is written, or the user is told.

use crate::rig::*;

fn with_files() -> Rig {
    let rig = Rig::new([]);
    for name in ["a.png", "my shot.PNG", "plain"] {
        std::fs::write(rig.folder.path().join(name), b"\x89PNG\r\n\x1a\n").unwrap();
    }
    std::fs::write(rig.folder.path().join("b.heic"), "another format").unwrap();
    std::fs::write(rig.folder.path().join("notes.txt"), "text").unwrap();
    rig
}

#[tokio::test]
async fn every_way_of_writing_a_mention_attaches() {
    let rig = with_files();
    for (text, images) in [
        ("see @my shot.PNG please", 1),
        ("@\"my shot.PNG\", '@a.png' and @my\\ shot.PNG", 3),
        ("看@a.png。好", 1),
        ("(@a.png) @plain.", 2),
        ("@notes.txt mentions x.png", 0),
        ("ann@a.png, logo@2x.png, @ a.png", 0),
        ("@ann have a look at my a.png", 0),
    ] {
        assert_eq!(rig.session().attachments(text).unwrap().len(), images, "{text}");
    }
    assert!(rig.data("ui/notice").is_empty());
}

#[tokio::test]
async fn the_user_is_told_of_an_image_that_is_not_attached() {
    let rig = with_files();
    rig.run("@missing one.jpg and @b.heic").await;
    let told = "Not attached: there is no file missing one.jpg; b.heic is not a PNG, JPEG, GIF or WebP image.";
    assert_eq!(rig.field("ui/notice", "text"), [told]);
}

#[tokio::test]
async fn a_missing_image_with_a_long_name_is_told_too() {
    let rig = with_files();
    rig.run("@Screenshot 2027-01-02 at 3.04.05 PM.png").await;
    let told = "Not attached: there is no file Screenshot 2027-01-02 at 3.04.05 PM.png.";
    assert_eq!(rig.field("ui/notice", "text"), [told]);
}
